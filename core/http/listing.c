#include "http/listing.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/parse.h"
#include "worker/engines.h"

/* Returns the newest handle before `limit`, or 0. Continuous captures are never listed. */
static prof_handle newest_before(prof_handle limit)
{
    prof_handle newest = 0;

    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        if (handle > newest && handle < limit &&
            !prof_capture_is_continuous(&prof_region.captures[slot])) {
            newest = handle;
        }
    }
    return newest;
}

bool prof_listing_next(prof_listing *at)
{
    if (at->handle == 0) {
        prof_captures_tidy();
        at->handle = UINT64_MAX;
    }
    do {
        prof_capture_unpin(at->capture);
        at->handle = newest_before(at->handle);
        at->capture = prof_capture_pin(at->handle);
    } while (at->handle != 0 && (at->capture == NULL || !(prof_capture_is_kept(at->capture) ||
                                                          prof_capture_is_running(at->capture))));
    return at->handle != 0;
}

bool prof_pin_latest(prof_exchange *exchange, prof_event event)
{
    for (prof_listing at = {0}; prof_listing_next(&at);) {
        if (prof_capture_is_kept(at.capture) && at.capture->settings.kind != PROF_KIND_INCIDENT &&
            (event == PROF_ANY_EVENT || at.capture->settings.event == event)) {
            exchange->capture = at.capture;
            return true;
        }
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
        [PROF_KIND_START_STOP] = "start",  [PROF_KIND_PROFILE] = "profile",
        [PROF_KIND_SCRAPE] = "pprof",      [PROF_KIND_STATS] = "stats",
        [PROF_KIND_INCIDENT] = "incident",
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
    prof_json_text(object, "engine", prof_engine_name(settings.engine));
    prof_json_text(object, "state", is_running ? "running" : "finished");
    prof_json_text(object, "origin", origins[settings.kind]);
    prof_json_text(object, "started", prof_format_time(capture->started_unix_ns).text);
    prof_json_seconds(object, "seconds", settings.duration_ns);
    prof_json_seconds(object, "duration_seconds", elapsed);
    prof_json_seconds(object, "remaining_seconds", is_running ? settings.duration_ns - elapsed : 0);
    if (prof_events[settings.event].unit == PROF_UNIT_NANOSECONDS) {
        prof_json_integer(object, "hz", PROF_SECOND / settings.period);
    } else if (settings.kind != PROF_KIND_STATS) {
        prof_json_integer(object, "interval", settings.period);
    }
    prof_json_integer(object, "workers", capture->participants);
    prof_json_integer(object, "bytes", (int64_t)capture->table.chunks * PROF_CHUNK_SIZE);

    prof_json urls = prof_json_object(object, "urls");
    if (settings.kind != PROF_KIND_STATS) {
        add_urls(urls, prof_buffer_text(&exchange->base_url), id,
                 is_running && settings.kind == PROF_KIND_START_STOP);
    }
}

void prof_describe_captures(prof_json array, const prof_exchange *exchange, bool only_running)
{
    for (prof_listing at = {0}; prof_listing_next(&at);) {
        if (!only_running || prof_capture_is_running(at.capture)) {
            prof_describe_capture(prof_json_object(array, NULL), exchange, at.capture);
        }
    }
}
