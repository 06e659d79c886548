#include "http/listing.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/parse.h"
#include "directory/captures.h"
#include "profile/load.h"

/* Older ones can still be read by id. */
#define MOST_SAVED_LISTED 256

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
            at.capture->settings.kind != PROF_KIND_DIAGNOSIS &&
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

/* `heading` has the id, the times and what prof_load_listing fills in. */
static void describe(prof_json object, const prof_exchange *exchange, const prof_profile *heading,
                     bool can_be_stopped)
{
    bool has_stacks = heading->event < PROF_EVENT_END;
    int64_t period = heading->listing.period;

    prof_json_integer(object, "id", (int64_t)heading->id);
    prof_json_text(object, "event", prof_events[heading->event].name);
    prof_json_text(object, "engine", heading->engine);
    prof_json_text(object, "state", heading->running ? "running" : "finished");
    prof_json_text(object, "origin", heading->listing.origin);
    prof_json_text(object, "started", prof_format_time(heading->started_unix_ns).text);
    prof_json_seconds(object, "seconds", heading->listing.duration_ns);
    prof_json_seconds(object, "duration_seconds", heading->duration_ns);
    prof_json_seconds(object, "remaining_seconds",
                      heading->running ? heading->listing.duration_ns - heading->duration_ns : 0);
    if (period > 0 && prof_events[heading->event].unit == PROF_UNIT_NANOSECONDS) {
        prof_json_integer(object, "hz", PROF_SECOND / period);
    } else if (has_stacks) {
        prof_json_integer(object, "interval", period);
    }
    prof_json_integer(object, "workers", heading->listing.workers);
    prof_json_integer(object, "bytes", heading->listing.bytes);

    prof_json urls = prof_json_object(object, "urls");
    if (has_stacks) {
        add_urls(urls, prof_buffer_text(&exchange->base_url), heading->id, can_be_stopped);
    }
}

void prof_describe_capture(prof_json object, const prof_exchange *exchange, prof_capture *capture)
{
    prof_error ignored;
    prof_profile heading = {
        .id = prof_handle_id(capture->handle),
        .running = prof_capture_is_running(capture),
        .started_unix_ns = capture->started_unix_ns,
        .duration_ns = prof_capture_elapsed(capture),
    };

    if (prof_load_listing(&heading, capture, &ignored)) {
        describe(object, exchange, &heading,
                 heading.running && capture->settings.kind == PROF_KIND_START_STOP);
    } else {
        prof_json_integer(object, "id", (int64_t)heading.id);
        prof_json_text(object, "state", "damaged");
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

typedef struct {
    prof_json array;
    const prof_exchange *exchange;
    prof_listing next; /* of those in the region */
    bool has_next;
} merged_listing;

static void describe_from(merged_listing *list, uint64_t oldest_id)
{
    for (; list->has_next && prof_handle_id(list->next.handle) >= oldest_id;
         list->has_next = prof_listing_next(&list->next)) {
        prof_describe_capture(prof_json_object(list->array, NULL), list->exchange,
                              list->next.capture);
    }
}

static bool describe_saved(void *context, const prof_profile *heading)
{
    merged_listing *list = context;
    prof_capture *same = prof_capture_find(heading->id);

    if (same == NULL) {
        describe_from(list, heading->id);
        describe(prof_json_object(list->array, NULL), list->exchange, heading, false);
    }
    prof_capture_unpin(same);
    return true;
}

bool prof_describe_with_saved(prof_json array, const prof_exchange *exchange, prof_error *error)
{
    merged_listing list = {.array = array, .exchange = exchange};

    list.has_next = prof_listing_next(&list.next);
    bool succeeded = prof_saved_each(
        (prof_saved_search){1U << PROF_FILE_CAPTURE | 1U << PROF_FILE_INCIDENT_PROFILE,
                            MOST_SAVED_LISTED, PROF_NEVER, describe_saved, &list},
        error);
    describe_from(&list, 0);
    return succeeded;
}
