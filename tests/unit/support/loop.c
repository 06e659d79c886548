#include "support/loop.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/captures.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "engines/latency/results.h"
#include "engines/latency/stacks.h"
#include "stats/collect.h"
#include "store/dictionary.h"
#include "unwind/unwind.h"
#include "worker/engines.h"

#define MOUNT "/profiler"

static void require(bool condition)
{
    if (!condition) {
        abort();
    }
}

static void fail_on_warning(prof_log_level level, const char *line)
{
    if (level == PROF_LOG_WARNING) {
        fprintf(stderr, "%s\n", line);
        abort();
    }
}

const prof_host loop_host = {
    .software = "test/1",
    .has_event_loop = true,
    .words = {"test", "test", "top level", ";", "ulimit -n", "    profiler_access any;"},
    .log = fail_on_warning,
};

prof_memory loop_start(size_t size)
{
    prof_memory memory = {0};
    prof_config config;

    prof_config_init(&config);
    config.memory = size;
    prof_host_install(&loop_host);
    prof_memory_map(&memory, &config);
    prof_worker_start(&memory, &config);
    return memory;
}

static const char *no_header(void *context, const char *name)
{
    (void)context;
    (void)name;
    return NULL;
}

static void no_log(void *context, prof_log_level level, const char *line)
{
    (void)context;
    (void)level;
    (void)line;
}

prof_exchange *loop_begin(const char *method, const char *path, const char *query, const void *body,
                          size_t body_length)
{
    char whole_path[256] = MOUNT;
    prof_http_request request = {
        .method = method,
        .mount = MOUNT,
        .path = strncat(whole_path, path, sizeof(whole_path) - sizeof(MOUNT)),
        .query = query,
        .content_length = (int64_t)body_length,
        .access = PROF_ACCESS_ANY,
        .socket = -1,
        .client_text = "127.0.0.1",
        .header = no_header,
        .log = no_log,
    };
    prof_exchange *exchange = prof_exchange_begin(&request);

    if (exchange != NULL && body_length > 0) {
        prof_exchange_add_body(exchange, body, body_length);
    }
    return exchange;
}

bool loop_step(prof_exchange *exchange)
{
    exchange->next_at_ns = 0; /* each step looks for itself whether its time has come */
    return prof_exchange_poll(exchange) == 0;
}

void loop_answer(prof_exchange *exchange)
{
    while (!loop_step(exchange)) {
        prof_worker_sync();
        usleep(100);
    }
}

static prof_frame frame_in(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY);
    void *function = handle != NULL ? dlsym(handle, "exported_work") : NULL;

    require(function != NULL);
    prof_unwind_refresh();
    return prof_unwind_locate((uintptr_t)function);
}

uint64_t loop_address_in(const char *library)
{
    prof_frame frame = frame_in(library);
    prof_object_identity identity;
    prof_record object;

    require(prof_record_read(prof_frame_object(frame), PROF_RECORD_OBJECT, &object));
    memcpy(&identity, object.key, sizeof(identity));
    return prof_object_base(&identity) + prof_frame_address(frame);
}

static void add_requests(prof_capture *capture, prof_label label, const prof_frame *frames)
{
    static prof_latency_results results;
    prof_request_part part = {prof_stack_store(capture, NULL, PROF_STATE_BLOCKED, frames, 2), 1000};

    results = (prof_latency_results){.capture = capture};
    for (int i = 0; i < 3; i++) {
        prof_results_add(&results, &(prof_request_result){
                                       .request = &(prof_request_info){.work.label = label},
                                       .status = 100 * i,
                                       .duration_ns = 1000 << i,
                                       .covered_ns = 1000,
                                       .part_count = i > 0,
                                       .parts = &part,
                                       .samples = &(uint32_t){1},
                                   });
    }
    prof_results_write_counts(&results);
    prof_results_write_slowest(&results);
}

static void fill(prof_capture *capture, prof_frame function)
{
    prof_frame frames[] = {PROF_FRAME_JIT, function + 1, function - 16, PROF_FRAME_TRUNCATED};
    prof_label label =
        prof_label_of(&(prof_name){.text = "example.org"}, &(prof_name){.text = "/api/"});
    int64_t period = capture->settings.period;

    for (size_t leaf = 0; leaf < 3; leaf++) {
        prof_observation seen = {frames + leaf, 4 - leaf, leaf > 0 ? label : 0, 7, 5,
                                 5 * period,    NULL};
        if (capture->settings.event == PROF_EVENT_HEAP) {
            prof_record_free(capture, prof_record_allocation(capture, &seen), 1, period);
        } else {
            prof_record_sample(capture, &seen);
        }
    }
    if (capture->settings.event == PROF_EVENT_LATENCY) {
        add_requests(capture, label, frames + 1);
    }
    prof_dictionary_add_role(&(prof_role_key){function - 16, "[module: handler]"});
    prof_record_requests(capture, label, 1);
    prof_record_note(capture, "A note.");
    ++*prof_stats_put(capture, PROF_STATS_AMOUNTS, 0, label);
}

prof_handle loop_make_capture(prof_event event, const char *library)
{
    prof_settings settings = {
        .event = event,
        .engine = prof_engine_default(event),
        .period = 10 * PROF_MILLISECOND,
        .duration_ns = PROF_SECOND,
    };
    prof_capture *capture = prof_capture_create(&settings, 1);
    require(capture != NULL);
    prof_participant_begin(capture);
    fill(capture, frame_in(library));
    prof_participant_end(capture, PROF_PARTICIPANT_FINISHED);
    capture->started_ns = 0;
    capture->stop_ns = PROF_SECOND;
    prof_region.header->started[event] = capture->handle;
    prof_capture_unpin(capture);
    return capture->handle;
}
