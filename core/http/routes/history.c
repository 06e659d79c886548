/* The routes that list, read and delete captures. */
#include <strings.h>

#include "base/parse.h"
#include "http/listing.h"
#include "http/profile.h"
#include "worker/start.h"

static bool list(prof_exchange *exchange)
{
    prof_json document = prof_json_begin_array(&exchange->out);

    prof_describe_captures(document, exchange, false);
    return prof_respond_json(exchange, document);
}

static bool find(prof_exchange *exchange)
{
    int64_t id;

    if (strcasecmp(exchange->argument, "latest") == 0) {
        if (prof_pin_latest(exchange, PROF_ANY_EVENT)) {
            return true;
        }
        prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture yet");
        return prof_hint(&exchange->error, "Make one with " PROF_URL "/top");
    }
    if (!prof_parse_integer(exchange->argument, &id)) {
        prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture \"%.80s\"",
                  exchange->argument);
        return prof_hint(&exchange->error, "Use latest, or an id from " PROF_URL "/profiles");
    }
    prof_captures_tidy();
    return prof_find_capture(id, &exchange->capture, &exchange->error);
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
    return find(exchange) && (exchange->method == PROF_DELETE
                                  ? drop(exchange)
                                  : prof_read_settings(exchange) && prof_answer_capture(exchange));
}

const prof_route prof_history_routes[] = {
    {
        .path = "/profiles",
        .methods = PROF_GET,
        .handle = list,
        .content_type = PROF_TYPE_JSON,
        .summary = "The running and kept captures, newest first.",
        .example_response =
            "[{\"id\": 7, \"event\": \"cpu\", \"state\": \"finished\", \"duration_seconds\": 10}]",
    },
    {
        .path = "/profiles/{id}",
        .methods = PROF_GET | PROF_DELETE,
        .params = PROF_VIEW_PARAMS,
        .handle = read_or_drop,
        .opens_from_link = true,
        .summary = "That profile, or the latest; of a running capture, what it holds so far. "
                   "DELETE drops it.",
        .example_request = "/profiles/latest?format=collapsed&group=location",
        .example_response = "location=/api/;_start;__libc_start_main;main;...;deflate 1250000000",
    },
    {0},
};
