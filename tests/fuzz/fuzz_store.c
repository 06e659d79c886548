/*
 * A sound region is damaged, written to, and then read through a route. The input is two bytes that
 * choose the question, and then any number of changes:
 *
 *     0 area offset:2 length bytes...              overwrite part of the region
 *     1 table kind length key... count values...   add a record whose checksum is right
 *     2                                            do all that a worker does to a region
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "fuzz.h"
#include "host/host.h"
#include "sampling/signals.h"
#include "stats/collect.h"
#include "store/dictionary.h"
#include "store/workers.h"
#include "support/loop.h"
#include "unwind/cursor.h"
#include "worker/sessions.h"

#define MOST_CHANGES 64
#define MOST_WORK 2 /* it takes far longer than another change */
#define MOST_STEPS 3

static const prof_event events[] = {PROF_EVENT_CPU, PROF_EVENT_HEAP, PROF_EVENT_BLOCK,
                                    PROF_EVENT_LATENCY, PROF_EVENT_CPU};

static prof_memory memory;
static void *sound_copy;
static prof_handle handles[PROF_COUNT_OF(events)];

static prof_capture *capture_at(size_t index)
{
    return &prof_region.captures[handles[index % PROF_COUNT_OF(handles)] % PROF_CAPTURE_SLOTS];
}

/* A damaged region can look full, which is rightly warned of. */
static void ignore_line(prof_log_level level, const char *line)
{
    (void)level;
    (void)line;
}

static void evaluate_tags(const void *request, prof_tags *tags)
{
    (void)request;
    prof_tag_append(&tags->items[0], "/a", 2);
}

static uint64_t peek_tags(const prof_held *held, const void *request, prof_tags *tags)
{
    (void)held;
    evaluate_tags(request, tags);
    return 1;
}

static void start(void)
{
    sigset_t ours;

    memory = loop_start((size_t)1 << 20);
    prof_config_set(&prof_process.config, PROF_DIRECTIVE_LABEL, "uri", 1);
    prof_process.host.evaluate_tags = evaluate_tags;
    prof_process.host.peek_tags = peek_tags;
    prof_process.host.log = ignore_line;
    sigemptyset(&ours);
    sigaddset(&ours, prof_signal_number());
    sigprocmask(SIG_BLOCK, &ours, NULL); /* its handler would make runs differ */
    for (size_t i = 0; i < PROF_COUNT_OF(events); i++) {
        handles[i] = loop_make_capture(events[i], FUZZ_LIBRARY);
    }

    /* The last is a step of the recent past. */
    prof_capture *step = capture_at(PROF_COUNT_OF(events) - 1);
    step->settings.kind = PROF_KIND_SEGMENT;
    step->started_ns = prof_now() - PROF_SECOND;
    step->stop_ns = prof_now();
    prof_region.header->continuous = PROF_EVENT_BIT(PROF_EVENT_CPU);

    sound_copy = malloc(memory.size);
    memcpy(sound_copy, memory.base, memory.size);
}

/* Most of the region is unused, so offsets count from the parts that are in use. */
static char *area(uint8_t number, size_t *size)
{
    size_t chunk = number / 8 % 8;

    *size = PROF_CHUNK_SIZE / 4;
    switch (number % 8) {
    case 0:
        *size = sizeof(prof_region_header);
        return (char *)prof_region.header;
    case 1:
    case 2:
        *size = sizeof(prof_capture);
        return (char *)&prof_region.captures[chunk];
    case 3:
        *size = 2 * sizeof(prof_worker_slot);
        return (char *)prof_region.workers;
    case 4:
        *size = prof_region.chunk_count * sizeof(uint16_t);
        return (char *)prof_region.chunk_owners;
    case 5:
        return prof_region.chunks + (size_t)(prof_region.chunk_count - 1) * PROF_CHUNK_SIZE;
    case 6:
        *size = PROF_CHUNK_SIZE; /* the first level of cells */
        return (char *)prof_region.names;
    default:
        return prof_region.chunks + chunk * PROF_CHUNK_SIZE;
    }
}

static void overwrite(prof_cursor *input)
{
    size_t size;
    char *start = area(prof_cursor_u8(input), &size);
    size_t offset = prof_cursor_u16(input) % size;

    prof_cursor_copy(input, start + offset, prof_cursor_u8(input));
}

static void add_record(prof_cursor *input)
{
    uint8_t table = prof_cursor_u8(input);
    prof_record_spec spec = {.kind = prof_cursor_u8(input)};
    char key[PROF_MAX_KEY] = {0};

    spec.key = key;
    spec.key_size = prof_cursor_u8(input);
    prof_cursor_copy(input, key, spec.key_size);
    spec.value_count = prof_cursor_u8(input) % (PROF_MAX_VALUES + 1);
    if (spec.kind == PROF_RECORD_OBJECT && spec.key_size > offsetof(prof_object_key, path)) {
        /* Any identity, but no file of the machine's. */
        spec.key_size = (size_t)(stpcpy(key + offsetof(prof_object_key, path), FUZZ_LIBRARY) - key);
    }
    prof_counter *values = prof_record_counters(prof_table_put(
        table < 128 ? &capture_at(table)->table : &prof_region.header->dictionary, &spec));
    for (size_t i = 0; i < spec.value_count; i++) {
        int64_t value = (int64_t)prof_cursor_u64(input);
        if (values != NULL) {
            values[i] = value;
        }
    }
}

static void write_to(prof_capture *capture)
{
    prof_frame frames[PROF_MAX_DEPTH] = {PROF_FRAME_JIT, PROF_FRAME_TRUNCATED};
    prof_label label = prof_label_of(&(prof_name){.text = "another.org"}, NULL);
    prof_tags tags = {1, {{"uri", PROF_TAG_WHOLE, 2, "/a"}}};
    prof_observation seen = {frames, 2, label, 7, 1, 1000, &tags};

    prof_participant_begin(capture);
    prof_ref sample = prof_record_allocation(capture, &seen);
    prof_record_free(capture, prof_record_with_label(capture, sample, 0), 1, 1000);
    prof_record_move(sample, prof_record_with_tags(capture, sample, &tags, 1000), 1, 1000);
    prof_record_recall(sample, frames, &tags, &seen);
    prof_record_requests(capture, label, 1);
    prof_record_note(capture, "Another note.");
    prof_stats_put(capture, PROF_STATS_HANDLERS, 2, label);
    prof_participant_end(capture, PROF_PARTICIPANT_FINISHED);
}

static void work(void)
{
    prof_settings settings = {
        .event = PROF_EVENT_CPU, .period = PROF_SECOND, .duration_ns = PROF_SECOND};
    prof_capture *begun;

    for (size_t i = 0; i < PROF_COUNT_OF(handles); i++) {
        write_to(capture_at(i));
    }
    if (prof_capture_begin(&settings, &begun) == PROF_BEGAN) {
        write_to(begun);
    }
    prof_capture_unpin(begun);
    prof_sessions_sync(true);
    prof_request_end(&(prof_request){0}, 0, 0);
    prof_captures_tidy();
}

static void ask(uint8_t route, uint8_t view)
{
    static const char *const others[] = {"/profiles", "/metrics", "/stop", "/pprof/symbol"};
    static const char *const views[] = {
        "",
        "&group=location,thread&reverse=1",
        "&focus=work",
        "&value=count&ignore=jit",
        "&group=activity,uri",
        "&label=uri:/a",
        "&slower=1ms",
        "&max=10%25",
    };
    uint64_t id = prof_handle_id(handles[route % PROF_COUNT_OF(handles)]);
    const char *other = route >= 192 ? others[route % PROF_COUNT_OF(others)] : NULL;
    const char *body = other == others[3] ? "0x1" : "";
    char path[64] = "/recent";
    char query[128];

    if (route % PROF_COUNT_OF(handles) != PROF_COUNT_OF(handles) - 1) {
        snprintf(path, sizeof(path), "/profiles/%" PRIu64, id);
    }
    int length =
        snprintf(query, sizeof(query), "format=%s%s", prof_formats[view % PROF_FORMAT_END].name,
                 views[view / 16 % PROF_COUNT_OF(views)]);
    if (view >= 128) {
        snprintf(query + length, sizeof(query) - (size_t)length, "&base=%" PRIu64, id);
    }
    prof_exchange *exchange = loop_begin(*body != '\0' ? "POST" : "GET", other ? other : path,
                                         other ? "" : query, body, strlen(body));
    for (int i = 0; i < MOST_STEPS && !loop_step(exchange); i++) {
    }
    prof_exchange_end(exchange);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_cursor input = prof_cursor_over(data, size);
    uint8_t route = prof_cursor_u8(&input);
    uint8_t view = prof_cursor_u8(&input);

    if (sound_copy == NULL) {
        start();
    }
    for (int i = 0, worked = 0; i < MOST_CHANGES && input.left > 0; i++) {
        uint8_t change = prof_cursor_u8(&input) % 3;
        if (change != 2) {
            (change == 0 ? overwrite : add_record)(&input);
        } else if (worked++ < MOST_WORK) {
            work();
        }
    }
    ask(route, view);

    prof_region.header->magic = 0; /* which stops every engine */
    prof_sessions_sync(true);
    assert(prof_sessions_are_idle());
    memcpy(memory.base, sound_copy, memory.size);
    return 0;
}
