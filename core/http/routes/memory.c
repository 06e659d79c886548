/* The /memory routes: the allocator, and heap captures made with its own profiler if it has one. */
#include <inttypes.h>

#include "allocators/allocator.h"
#include "allocators/setup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "http/launch.h"
#include "http/listing.h"
#include "http/profile.h"
#include "http/routes/capture.h"
#include "worker/start.h"

static const char *engine_name(prof_engine_id id)
{
    return id != PROF_ENGINE_END ? prof_engine_at(id)->name : NULL;
}

/* The allocator's own engine if that accepts `interval`, or else the default if that does. */
static const char *preferred_engine(int64_t interval)
{
    prof_settings heap = {.event = PROF_EVENT_HEAP, .period = interval, .duration_ns = PROF_SECOND};
    return engine_name(prof_find_engine(heap, false));
}

static void add_profiling(prof_json object, const prof_allocator *allocator)
{
    prof_json_bool(object, "available", allocator->sample_period > 0);
    prof_json_bool(object, "since_start", allocator->samples_from_start);
    prof_json_bool(object, "counts_freed", allocator->counts_freed);
    if (allocator->sample_period > 0) {
        prof_json_integer(object, "interval", allocator->sample_period);
    }
}

static void add_engines(prof_json array)
{
    const prof_engine *engine;

    for (uint32_t i = 0; (engine = prof_engine_at(i)) != NULL; i++) {
        prof_settings settings = {
            .event = PROF_EVENT_HEAP, .engine = i, .duration_ns = PROF_SECOND};
        prof_error why_not;

        if (prof_engine_serves(engine, PROF_EVENT_HEAP)) {
            prof_json object = prof_json_object(array, NULL);
            bool works = prof_engine_accepts(settings, &why_not);
            prof_json_text(object, "engine", engine->name);
            prof_json_bool(object, "available", works);
            prof_json_text(object, "reason", works ? NULL : why_not.message);
        }
    }
}

static bool state(prof_exchange *exchange)
{
    const prof_allocator *allocator = prof_allocator_find();
    prof_json document = prof_json_begin(&exchange->out);
    prof_settings snapshot = {.event = PROF_EVENT_HEAP};

    prof_json_text(document, "allocator", allocator->name);
    prof_json_text(document, "version", allocator->version);
    prof_json_text(document, "library", allocator->library);
    prof_json_text(document, "proof", allocator->proof);
    add_profiling(prof_json_object(document, "profiling"), allocator);

    prof_json settings = prof_json_object(document, "settings");
    if (allocator->write_settings != NULL) {
        allocator->write_settings(settings);
    }
    prof_json_text(document, "heap_engine", preferred_engine(0));
    prof_json_text(document, "since_start_engine", engine_name(prof_find_engine(snapshot, true)));
    add_engines(prof_json_array(document, "engines"));
    prof_setups_describe(prof_json_array(document, "setups"));
    return prof_respond_json(exchange, document);
}

static bool start(prof_exchange *exchange)
{
    const prof_params *params = &exchange->params;

    return prof_answer_start(exchange, params->engine != NULL ? params->engine
                                                              : preferred_engine(params->interval));
}

static bool answer_stop(prof_exchange *exchange)
{
    static const char *const downloads[] = {"raw", "text", "graph"};
    uint64_t id = prof_handle_id(exchange->capture->handle);
    prof_json document = prof_json_begin(&exchange->out);

    prof_describe_capture(document, exchange, exchange->capture);
    prof_json urls = prof_json_object(document, "download");
    for (size_t i = 0; i < PROF_COUNT_OF(downloads); i++) {
        prof_json_printf(urls, downloads[i], "%s/memory/download/%s?id=%" PRIu64,
                         prof_buffer_text(&exchange->base_url), downloads[i], id);
    }
    prof_respond_header(exchange, "X-Profiler-Id", "%" PRIu64, id);
    return prof_respond_json(exchange, document);
}

static bool stop(prof_exchange *exchange)
{
    return prof_pin_to_stop(exchange, PROF_EVENT_HEAP) && prof_launch_finish(exchange, answer_stop);
}

static bool answer_download(prof_exchange *exchange)
{
    int64_t id = exchange->params.id;
    const prof_event_info *event = &prof_events[exchange->settings.event];
    if (event->unit != PROF_UNIT_BYTES) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "id %" PRId64 " is a capture of %s, not of memory", id, event->name);
        return prof_hint(&exchange->error, "Read it at " PROF_URL "/profiles/%" PRId64, id);
    }
    return prof_answer_capture(exchange);
}

static bool download(prof_exchange *exchange)
{
    bool has_id = prof_params_have(&exchange->params, PROF_PARAM(ID));
    int64_t id = has_id ? exchange->params.id : 0;

    if (has_id ? prof_find_capture(id, &exchange->capture, &exchange->error)
               : prof_pin_latest(exchange, PROF_EVENT_HEAP)) {
        return prof_read_settings(exchange) && answer_download(exchange);
    }
    if (!has_id) {
        prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no heap capture yet");
        prof_hint(&exchange->error, "Begin one with " PROF_URL "/memory/start");
    }
    return has_id == (id != 0) &&
           prof_find_saved(exchange, (uint64_t)id, PROF_EVENT_HEAP, answer_download);
}

#define DOWNLOAD_PARAMS (PROF_PARAM(ID) | (PROF_VIEW_PARAMS & ~PROF_PARAM(FORMAT)))

const prof_route prof_memory_routes[] = {
    {
        .path = "/memory/state",
        .methods = PROF_GET,
        .handle = state,
        .content_type = PROF_TYPE_JSON,
        .summary = "The allocator in use, its settings, and the lines that turn its profiler on.",
        .example_response =
            "{\"allocator\": \"glibc\", \"version\": \"2.36\", \"heap_engine\": \"builtin\"}",
    },
    {
        .path = "/memory/statistics",
        .methods = PROF_GET,
        .params = PROF_PARAM(DETAIL),
        .handle = prof_answer_memory_stats,
        .content_type = PROF_TYPE_JSON,
        .has_effects = true,
        .summary = "RSS, PSS and the allocator's totals, per worker and summed, and shared zones.",
        .example_response = "{\"total\": {\"rss_bytes\": 41943040, \"allocated_bytes\": 9437184}}",
    },
    {
        .path = "/memory/start",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(INTERVAL) | PROF_PARAM(ENGINE),
        .handle = start,
        .default_event = PROF_EVENT_HEAP,
        .default_seconds = 300,
        .content_type = PROF_TYPE_JSON,
        .has_effects = true,
        .summary = "Starts a heap capture, with jemalloc's or tcmalloc's profiler if that works.",
        .example_response = "{\"id\": 7, \"event\": \"heap\", \"engine\": \"jemalloc\"}",
    },
    {
        .path = "/memory/stop",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(ID),
        .handle = stop,
        .content_type = PROF_TYPE_JSON,
        .has_effects = true,
        .summary = "Stops the heap capture and says where to download it. Safe to repeat.",
        .example_response = "{\"id\": 7, \"download\": {\"text\": \"http://...\"}}",
    },
    {
        .path = "/memory/download/raw",
        .methods = PROF_GET,
        .params = DOWNLOAD_PARAMS,
        .handle = download,
        .default_format = PROF_FORMAT_RAW,
        .summary = "The latest heap capture, or the one with that id, as jeprof reads it.",
        .example_response = "heap profile: 5120: 20971520 [0: 0] @ heapprofile",
    },
    {
        .path = "/memory/download/text",
        .methods = PROF_GET,
        .params = DOWNLOAD_PARAMS,
        .handle = download,
        .default_format = PROF_FORMAT_TEXT,
        .opens_from_link = true,
        .summary = "The latest heap capture, or the one with that id, on one screen.",
        .example_response = "tables by worker, library and function",
    },
    {
        .path = "/memory/download/graph",
        .methods = PROF_GET,
        .params = DOWNLOAD_PARAMS,
        .handle = download,
        .default_format = PROF_FORMAT_SVG,
        .opens_from_link = true,
        .summary = "The latest heap capture, or the one with that id, as a flame graph.",
        .example_response = "an SVG image",
    },
    {0},
};
