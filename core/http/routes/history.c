/* The routes that list, read and delete captures. */
#include <strings.h>

#include "base/parse.h"
#include "capture/captures.h"
#include "http/listing.h"
#include "http/report.h"
#include "profile/load.h"

static bool list(prof_exchange *exchange)
{
    prof_json document = prof_json_begin_array(&exchange->out);

    prof_describe_captures(document, exchange, false);
    return prof_respond_json(exchange, document);
}

static bool find_latest(prof_exchange *exchange)
{
    prof_capture_list captures;

    prof_list_captures(&captures);
    for (size_t i = 0; i < captures.count; i++) {
        prof_capture *capture = prof_capture_pin(captures.handles[i]);
        if (capture != NULL && prof_capture_is_kept(capture)) {
            exchange->capture = capture;
            return true;
        }
        prof_capture_unpin(capture);
    }
    prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture yet");
    return prof_hint(&exchange->error, "Make one with %s/top",
                     prof_buffer_text(&exchange->base_url));
}

static bool find(prof_exchange *exchange)
{
    int64_t id;

    if (strcasecmp(exchange->argument, "latest") == 0) {
        return find_latest(exchange);
    }
    if (!prof_parse_integer(exchange->argument, &id)) {
        prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture \"%.80s\"",
                  exchange->argument);
        return prof_hint(&exchange->error, "Use latest, or an id from %s/profiles",
                         prof_buffer_text(&exchange->base_url));
    }
    prof_captures_tidy();
    return prof_find_capture(exchange, id, &exchange->capture);
}

static bool drop(prof_exchange *exchange)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_capture_delete(exchange->capture);
    prof_json_integer(document, "id", (int64_t)prof_handle_id(exchange->capture->handle));
    prof_json_bool(document, "deleted", true);
    return prof_respond_json(exchange, document);
}

static bool read_or_drop(prof_exchange *exchange)
{
    prof_settings settings;

    if (!find(exchange)) {
        return false;
    }
    if (exchange->method == PROF_DELETE) {
        return drop(exchange);
    }
    if (!prof_capture_settings(exchange->capture, &settings)) {
        return prof_fail_damaged(&exchange->error);
    }
    return prof_report_prepare(exchange, settings.event) && prof_report_now(exchange);
}

const prof_route prof_history_routes[] = {
    {
        .path = "/profiles",
        .methods = PROF_GET,
        .handle = list,
        .content_type = PROF_TYPE_JSON,
        .summary = "The running and kept captures, newest first.",
        .example_request = "/profiles",
        .example_response =
            "[{\"id\": 7, \"event\": \"cpu\", \"state\": \"finished\", \"duration_seconds\": 10}]",
    },
    {
        .path = "/profiles/{id}",
        .methods = PROF_GET | PROF_DELETE,
        .params = PROF_VIEW_PARAMS,
        .handle = read_or_drop,
        .summary = "That profile, or the latest; of a running capture, what it holds so far. "
                   "DELETE drops it.",
        .example_request = "/profiles/latest?format=collapsed&group=location",
        .example_response = "location=/api/;_start;__libc_start_main;main;...;deflate 1250000000",
    },
    {0},
};
