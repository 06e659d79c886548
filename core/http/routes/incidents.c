/* /incidents, as text or JSON. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/parse.h"
#include "base/text.h"
#include "capture/incidents.h"
#include "directory/captures.h"
#include "http/exchange.h"
#include "render/incident.h"

/* Older saved ones are reached with `until`. */
#define MOST_READ 2000

static int oldest_first(const void *left, const void *right)
{
    const prof_incident *a = left;
    const prof_incident *b = right;

    if (a->started_unix_ns != b->started_unix_ns) {
        return a->started_unix_ns > b->started_unix_ns ? 1 : -1;
    }
    return (a->id > b->id) - (a->id < b->id);
}

typedef struct {
    prof_buffer *list;
    const prof_params *params;
    prof_map listed;        /* ids */
    size_t read;            /* files */
    int64_t oldest_unix_ns; /* the start of the last one read */
} finder;

static void add_if_in_span(finder *find, const prof_incident *each)
{
    const prof_params *params = find->params;
    bool is_new;

    prof_map_put(&find->listed, &each->id, sizeof(each->id), &is_new);
    if (is_new &&
        (!prof_params_have(params, PROF_PARAM(UNTIL)) ||
         each->started_unix_ns < params->until_unix_ns) &&
        (each->is_open || each->last_unix_ns >= params->from_unix_ns)) {
        prof_buffer_append(find->list, each, sizeof(*each));
    }
}

static bool add_saved(void *context, const prof_profile *heading)
{
    finder *find = context;

    find->read++;
    find->oldest_unix_ns = heading->started_unix_ns;
    if (heading->incident.id != 0) {
        add_if_in_span(find, &heading->incident);
    }
    return true;
}

/* False, with `why`, if some saved ones are missing from `list`. */
static bool list_incidents(prof_buffer *list, const prof_params *params, prof_error *why)
{
    finder find = {.list = list, .params = params};
    int64_t until =
        prof_params_have(params, PROF_PARAM(UNTIL)) ? params->until_unix_ns : PROF_NEVER;
    prof_incident each;

    for (uint32_t at = 0; prof_incidents_next(&at, &each);) {
        add_if_in_span(&find, &each);
    }
    prof_saved_search search = {1U << PROF_FILE_INCIDENT, MOST_READ + 1, until, add_saved, &find};
    bool is_whole = !prof_has_directory() || prof_saved_each(search, why);

    list->failed |= find.listed.failed || (!is_whole && why->cause == PROF_NO_MEMORY);
    if (is_whole && find.read > MOST_READ && find.oldest_unix_ns >= params->from_unix_ns) {
        is_whole = prof_fail(why, PROF_WRONG_STATE, "for older ones, ask with until=%s",
                             prof_format_time(find.oldest_unix_ns + PROF_SECOND).text);
    }
    prof_map_free(&find.listed);
    prof_buffer_sort(list, sizeof(each), oldest_first);
    return is_whole;
}

static void add_json(prof_json object, const prof_incident *incident, const char *base_url)
{
    static const char *const profiles[PROF_INCIDENT_PROFILES] = {"profile", "base_profile",
                                                                 "other_profile"};

    prof_json_integer(object, "id", (int64_t)incident->id);
    prof_json_text(object, "kind", prof_incident_kind_names[incident->kind]);
    prof_json_text(object, "started", prof_format_time(incident->started_unix_ns).text);
    prof_json_seconds(object, "duration_seconds", incident->duration_ns);
    prof_json_seconds(object, "from", incident->started_unix_ns);
    prof_json_seconds(object, "until", incident->last_unix_ns);
    prof_json_bool(object, "ongoing", incident->is_open);
    prof_json_integer(object, "count", incident->count);
    if (incident->pid != 0) {
        prof_json_integer(object, "pid", incident->pid);
    } else {
        prof_json_text(object, "pid", NULL);
    }
    prof_json_text(object, "server", incident->server[0] != '\0' ? incident->server : NULL);
    prof_json_text(object, "location", incident->location[0] != '\0' ? incident->location : NULL);
    prof_json_text(object, "summary", incident->summary);
    for (size_t i = 0; i < PROF_INCIDENT_PROFILES; i++) {
        if (incident->profiles[i] != 0) {
            prof_json_printf(object, profiles[i], "%s/profiles/%" PRIu64, base_url,
                             incident->profiles[i]);
        } else {
            prof_json_text(object, profiles[i], NULL);
        }
    }
}

static bool write_incidents(prof_exchange *exchange)
{
    const char *base_url = prof_buffer_text(&exchange->base_url);
    prof_error why;
    bool is_whole = list_incidents(&exchange->state, &exchange->params, &why);

    if (!is_whole) {
        prof_respond_header(exchange, "X-Profiler-Note", "saved incidents are missing: %s",
                            why.message);
    }
    exchange->out.failed |= exchange->state.failed;
    const prof_incident *all = PROF_ITEMS(&exchange->state, prof_incident);
    size_t count = PROF_ITEM_COUNT(&exchange->state, prof_incident);

    if (exchange->format == PROF_FORMAT_JSON) {
        prof_json document = prof_json_begin(&exchange->out);
        prof_json array = prof_json_array(document, "incidents");
        for (size_t i = 0; i < count; i++) {
            add_json(prof_json_object(array, NULL), &all[i], base_url);
        }
        return prof_respond_json(exchange, document);
    }
    for (size_t i = 0; i < count; i++) {
        prof_buffer_printf(&exchange->out, "%s  ", prof_format_time(all[i].started_unix_ns).text);
        prof_incident_write(&exchange->out, &all[i], base_url);
        prof_buffer_putc(&exchange->out, '\n');
    }
    if (!is_whole) {
        prof_buffer_puts(&exchange->out, "Saved incidents are missing: ");
        prof_text_clean(&exchange->out, why.message, strlen(why.message));
        prof_buffer_puts(&exchange->out, ".\n");
    } else if (count == 0) {
        prof_buffer_puts(&exchange->out, "No incident in that time.\n");
    }
    return prof_respond(exchange, PROF_TYPE_TEXT);
}

static bool incidents(prof_exchange *exchange)
{
    const prof_params *params = &exchange->params;

    if (exchange->format != PROF_FORMAT_JSON && exchange->format != PROF_FORMAT_TEXT) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "/incidents has no format \"%s\"",
                  prof_formats[exchange->format].name);
        return prof_hint(&exchange->error, "Here, format accepts: json, text.");
    }
    if (prof_params_have(params, PROF_PARAM(UNTIL)) &&
        params->from_unix_ns >= params->until_unix_ns) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "from is not before until");
        return prof_hint(&exchange->error, "Swap them; Unix time is in seconds.");
    }
    return prof_exchange_offload(exchange, write_incidents);
}

const prof_route prof_incident_routes[] = {
    {
        .path = "/incidents",
        .methods = PROF_GET,
        .params = PROF_PARAM(FORMAT) | PROF_PARAM(FROM) | PROF_PARAM(UNTIL),
        .handle = incidents,
        .opens_from_link = true,
        .content_type = PROF_TYPE_TEXT,
        .default_format = PROF_FORMAT_TEXT,
        .summary = "Stalls, rises of CPU and memory, deaths, reloads and starts, as text or json.",
        .example_response = "2026-01-01T03:00:07Z  stall   3.01 s  pid 101  /report  pipe in fread",
    },
    {0},
};
