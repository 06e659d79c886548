#include "http/listing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/parse.h"
#include "worker/engines.h"

static int newest_first(const void *left, const void *right)
{
    prof_handle a = *(const prof_handle *)left;
    prof_handle b = *(const prof_handle *)right;
    return (a < b) - (a > b);
}

void prof_list_captures(prof_capture_list *list)
{
    prof_captures_tidy();
    list->count = 0;
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        prof_capture *capture = prof_capture_pin(handle);
        if (capture != NULL && !prof_capture_is_continuous(capture) &&
            (prof_capture_is_kept(capture) || prof_capture_is_running(capture))) {
            list->handles[list->count++] = handle;
        }
        prof_capture_unpin(capture);
    }
    qsort(list->handles, list->count, sizeof(list->handles[0]), newest_first);
}

bool prof_pin_latest(prof_exchange *exchange, prof_event event)
{
    prof_capture_list list;

    prof_list_captures(&list);
    for (size_t i = 0; i < list.count; i++) {
        prof_capture *capture = prof_capture_pin(list.handles[i]);
        if (capture != NULL && prof_capture_is_kept(capture) &&
            (event == PROF_ANY_EVENT || capture->settings.event == event)) {
            exchange->capture = capture;
            return true;
        }
        prof_capture_unpin(capture);
    }
    return false;
}

bool prof_read_settings(prof_exchange *exchange)
{
    return prof_capture_settings(exchange->capture, &exchange->settings) ||
           prof_fail_damaged(&exchange->error);
}

static void add_urls(prof_json urls, const char *base, uint64_t id, bool can_be_stopped)
{
    if (can_be_stopped) {
        prof_json_printf(urls, "stop", "%s/stop?id=%" PRIu64, base, id);
    }
    prof_json_printf(urls, "profile", "%s/profiles/%" PRIu64, base, id);
    prof_json_printf(urls, "text", "%s/profiles/%" PRIu64 "?format=text", base, id);
    prof_json_printf(urls, "flame_graph", "%s/profiles/%" PRIu64 "?format=html", base, id);
}

void prof_describe_capture(prof_json object, const prof_exchange *exchange, prof_capture *capture)
{
    static const char *const origins[PROF_KIND_END] = {
        [PROF_KIND_START_STOP] = "start",
        [PROF_KIND_PROFILE] = "profile",
        [PROF_KIND_SCRAPE] = "pprof",
        [PROF_KIND_STATS] = "pprof",
    };
    uint64_t id = prof_handle_id(capture->handle);
    bool is_running = prof_capture_is_running(capture);
    int64_t elapsed = prof_capture_elapsed(capture);
    prof_settings settings;

    prof_json_integer(object, "id", (int64_t)id);
    if (!prof_capture_settings(capture, &settings)) {
        prof_json_text(object, "state", "damaged");
        return;
    }
    prof_json_text(object, "event", prof_events[settings.event].name);
    prof_json_text(object, "engine", prof_engine_at(settings.engine)->name);
    prof_json_text(object, "state", is_running ? "running" : "finished");
    prof_json_text(object, "origin", origins[settings.kind]);
    prof_json_text(object, "started", prof_format_time(capture->started_unix_ns).text);
    prof_json_seconds(object, "seconds", settings.duration_ns);
    prof_json_seconds(object, "duration_seconds", elapsed);
    prof_json_seconds(object, "remaining_seconds", is_running ? settings.duration_ns - elapsed : 0);
    if (prof_events[settings.event].unit == PROF_UNIT_NANOSECONDS) {
        prof_json_integer(object, "hz", PROF_SECOND / settings.period);
    } else {
        prof_json_integer(object, "interval", settings.period);
    }
    prof_json_integer(object, "workers", capture->participants);
    prof_json_integer(object, "bytes", (int64_t)capture->table.chunks * PROF_CHUNK_SIZE);
    add_urls(prof_json_object(object, "urls"), prof_buffer_text(&exchange->base_url), id,
             is_running && settings.kind == PROF_KIND_START_STOP);
}

void prof_describe_captures(prof_json array, const prof_exchange *exchange, bool only_running)
{
    prof_capture_list list;

    prof_list_captures(&list);
    for (size_t i = 0; i < list.count; i++) {
        prof_capture *capture = prof_capture_pin(list.handles[i]);
        if (capture != NULL && (!only_running || prof_capture_is_running(capture))) {
            prof_describe_capture(prof_json_object(array, NULL), exchange, capture);
        }
        prof_capture_unpin(capture);
    }
}
