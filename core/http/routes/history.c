/* The routes that list, read and delete captures. */
#include <strings.h>

#include "base/parse.h"
#include "directory/captures.h"
#include "http/listing.h"
#include "http/profile.h"
#include "worker/start.h"

static bool list_with_saved(prof_exchange *exchange)
{
    prof_json document = prof_json_begin_array(&exchange->out);
    prof_error why;

    if (!prof_describe_with_saved(document, exchange, &why)) {
        exchange->out.failed |= why.cause == PROF_NO_MEMORY;
        prof_respond_header(exchange, "X-Profiler-Note", "saved captures are missing: %s",
                            why.message);
    }
    return prof_respond_json(exchange, document);
}

static bool list(prof_exchange *exchange)
{
    if (prof_has_directory()) {
        return prof_exchange_offload(exchange, list_with_saved);
    }
    prof_json document = prof_json_begin_array(&exchange->out);

    prof_describe_captures(document, exchange, false);
    return prof_respond_json(exchange, document);
}

static uint64_t id_of(const prof_exchange *exchange)
{
    return exchange->capture != NULL ? prof_handle_id(exchange->capture->handle)
                                     : exchange->report.saved_id;
}

static bool answer_dropped(prof_exchange *exchange)
{
    prof_json document = prof_json_begin(&exchange->out);

    prof_json_integer(document, "id", (int64_t)id_of(exchange));
    prof_json_bool(document, "deleted", true);
    return prof_respond_json(exchange, document);
}

static bool drop_file(prof_exchange *exchange)
{
    return prof_saved_capture_delete(id_of(exchange), exchange->capture == NULL,
                                     &exchange->error) &&
           answer_dropped(exchange);
}

static bool drop(prof_exchange *exchange)
{
    if (exchange->capture != NULL) {
        /* A worker that is writing the file just now deletes it when it sees this. */
        exchange->capture->saver = PROF_DELETED;
        prof_capture_delete(exchange->capture);
    }
    return prof_has_directory() ? prof_exchange_offload(exchange, drop_file)
                                : answer_dropped(exchange);
}

static bool read_or_drop(prof_exchange *exchange)
{
    prof_http_handler *answer = exchange->method == PROF_DELETE ? drop : prof_answer_capture;
    int64_t id = 0;

    if (strcasecmp(exchange->argument, "latest") == 0) {
        if (!prof_pin_latest(exchange, PROF_ANY_EVENT)) {
            prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture yet");
            prof_hint(&exchange->error, "Make one with " PROF_URL "/top");
            return prof_find_saved(exchange, 0, PROF_ANY_EVENT, answer);
        }
    } else if (!prof_parse_integer(exchange->argument, &id)) {
        prof_fail(&exchange->error, PROF_NOT_FOUND, "there is no capture \"%.80s\"",
                  exchange->argument);
        return prof_hint(&exchange->error, "Use latest, or an id from " PROF_URL "/profiles");
    } else {
        prof_captures_tidy();
        prof_find_capture(id, &exchange->capture, &exchange->error);
    }
    if (exchange->capture != NULL) {
        return (answer == drop || prof_read_settings(exchange)) && answer(exchange);
    }
    /* A file need not be readable to be deleted. */
    exchange->report.saved_id = (uint64_t)id;
    return id != 0 && (answer == drop ? prof_has_directory() && drop(exchange)
                                      : prof_find_saved(exchange, (uint64_t)id, 0, answer));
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
        .methods = PROF_GET | PROF_POST | PROF_DELETE,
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
