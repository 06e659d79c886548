/* The /memory routes: the allocator, and heap captures made with its own profiler if it has one. */
#include "http/routes/memory.h"

#include <inttypes.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "http/launch.h"
#include "http/listing.h"
#include "http/report.h"
#include "http/start_stop.h"
#include "profile/load.h"

static void imply_heap(prof_params *params)
{
    params->event = PROF_EVENT_HEAP;
    params->given |= PROF_PARAM(EVENT);
}

static bool start(prof_exchange *exchange)
{
    prof_params *params = &exchange->params;

    imply_heap(params);
    /* It does not count as given, so that a heap capture of any engine is "already running". */
    if (params->engine == NULL) {
        params->engine = prof_memory_preferred_engine(params->interval);
    }
    return prof_start_route(exchange);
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

static bool await_workers(prof_exchange *exchange)
{
    return prof_launch_await(exchange, await_workers, answer_stop);
}

static bool stop(prof_exchange *exchange)
{
    prof_event event;

    imply_heap(&exchange->params);
    if (!prof_stop_choose(exchange, &event)) {
        return false;
    }
    prof_capture_stop(exchange->capture);
    return await_workers(exchange);
}

static bool find_latest_heap(prof_exchange *exchange)
{
    prof_capture_list captures;

    prof_list_captures(&captures);
    for (size_t i = 0; i < captures.count; i++) {
        prof_capture *capture = prof_capture_pin(captures.handles[i]);
        if (capture != NULL && capture->settings.event == PROF_EVENT_HEAP &&
            prof_capture_is_kept(capture)) {
            exchange->capture = capture;
            return true;
        }
        prof_capture_unpin(capture);
    }
    prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no heap capture yet");
    return prof_hint(&exchange->error, "Begin one with %s/memory/start",
                     prof_buffer_text(&exchange->base_url));
}

static bool download(prof_exchange *exchange)
{
    const prof_params *params = &exchange->params;
    prof_settings settings;

    if (prof_params_have(params, PROF_PARAM(ID))
            ? !prof_find_capture(exchange, params->id, &exchange->capture)
            : !find_latest_heap(exchange)) {
        return false;
    }
    if (!prof_capture_settings(exchange->capture, &settings)) {
        return prof_fail_damaged(&exchange->error);
    }
    if (prof_events[settings.event].unit != PROF_UNIT_BYTES) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER,
                  "id %" PRId64 " is a capture of %s, not of memory", params->id,
                  prof_events[settings.event].name);
        return prof_hint(&exchange->error, "Read it at %s/profiles/%" PRId64,
                         prof_buffer_text(&exchange->base_url), params->id);
    }
    return prof_report_prepare(exchange, settings.event) && prof_report_now(exchange);
}

#define DOWNLOAD_PARAMS (PROF_PARAM(ID) | (PROF_VIEW_PARAMS & ~PROF_PARAM(FORMAT)))

const prof_route prof_memory_routes[] = {
    {
        .path = "/memory/state",
        .methods = PROF_GET,
        .handle = prof_memory_state,
        .content_type = PROF_TYPE_JSON,
        .summary = "The allocator in use, its settings, and the lines that turn its profiler on.",
        .example_request = "/memory/state",
        .example_response =
            "{\"allocator\": \"glibc\", \"version\": \"2.36\", \"heap_engine\": \"builtin\"}",
    },
    {
        .path = "/memory/statistics",
        .methods = PROF_GET,
        .params = PROF_PARAM(DETAIL),
        .handle = prof_memory_statistics,
        .content_type = PROF_TYPE_JSON,
        .has_effects = true,
        .summary = "RSS, PSS and the allocator's totals, per worker and summed, and shared zones.",
        .example_request = "/memory/statistics",
        .example_response = "{\"total\": {\"rss_bytes\": 41943040, \"allocated_bytes\": 9437184}}",
    },
    {
        .path = "/memory/start",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(SECONDS) | PROF_PARAM(INTERVAL) | PROF_PARAM(ENGINE),
        .handle = start,
        .content_type = PROF_TYPE_JSON,
        .has_effects = true,
        .summary = "Starts a heap capture, with jemalloc's or tcmalloc's profiler if that works.",
        .example_request = "/memory/start",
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
        .example_request = "/memory/stop",
        .example_response = "{\"id\": 7, \"download\": {\"text\": \"http://...\"}}",
    },
    {
        .path = "/memory/download/raw",
        .methods = PROF_GET,
        .params = DOWNLOAD_PARAMS,
        .handle = download,
        .default_format = PROF_FORMAT_RAW,
        .summary = "The latest heap capture, or the one with that id, as jeprof reads it.",
        .example_request = "/memory/download/raw",
        .example_response = "heap profile: 5120: 20971520 [0: 0] @ heapprofile",
    },
    {
        .path = "/memory/download/text",
        .methods = PROF_GET,
        .params = DOWNLOAD_PARAMS,
        .handle = download,
        .default_format = PROF_FORMAT_TEXT,
        .summary = "The latest heap capture, or the one with that id, on one screen.",
        .example_request = "/memory/download/text",
        .example_response = "tables by worker, library and function",
    },
    {
        .path = "/memory/download/graph",
        .methods = PROF_GET,
        .params = DOWNLOAD_PARAMS,
        .handle = download,
        .default_format = PROF_FORMAT_SVG,
        .summary = "The latest heap capture, or the one with that id, as a flame graph.",
        .example_request = "/memory/download/graph",
        .example_response = "an SVG image",
    },
    {0},
};
