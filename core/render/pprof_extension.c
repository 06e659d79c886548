/* The profiler's own messages in a pprof file. One table for each serves the writer and reader. */
#include <inttypes.h>

#include "base/memory.h"
#include "capture/durations.h"
#include "capture/incidents.h"
#include "profile/processes.h"
#include "profile/tags.h"
#include "render/pprof_fields.h"

#define LONGEST_TEXT 4096
#define LATEST_TIME (INT64_C(1) << 62)

typedef enum {
    AS_FIGURE, /* int64_t, within PROF_MAX_AMOUNT of zero */
    AS_TIME,   /* int64_t, in Unix nanoseconds */
    AS_ID,     /* uint64_t */
    AS_INT32,
    AS_BOOL,
    AS_TEXT,  /* const char *, which may be NULL */
    AS_TAGS,  /* as in profile/tags.h: a repeated field, "name=value" */
    AS_CHARS, /* an array of `size` */
    AS_NAME,  /* an enum, spelled by `name_of`. An unknown name leaves the default. */
} column_type;

typedef struct {
    unsigned number;
    column_type type;
    size_t offset;
    size_t size;
    const char *(*name_of)(unsigned value);
} column;

#define COLUMN(number, type, row, member)                                                          \
    {                                                                                              \
        number, type, offsetof(row, member), sizeof(((row *)0)->member), NULL                      \
    }
#define NAMED(number, row, member, name_of)                                                        \
    {                                                                                              \
        number, AS_NAME, offsetof(row, member), sizeof(unsigned), name_of                          \
    }

typedef struct {
    uint64_t version;
    bool is_reversed;
    prof_profile profile;
} heading;

const char *prof_naming_name(unsigned naming)
{
    static const char *const names[] = {
        [PROF_NAMED_BY_SYMBOL] = "symbol", [PROF_NAMED_BY_ROLE] = "role",
        [PROF_NAMED_BY_OFFSET] = "offset", [PROF_NAMED_BY_MARKER] = "marker",
        [PROF_NAMED_BY_SCRIPT] = "script",
    };
    return naming < PROF_COUNT_OF(names) ? names[naming] : NULL;
}

static const char *event_name(unsigned event)
{
    return event < PROF_EVENT_END ? prof_events[event].name : NULL;
}

static const char *state_name(unsigned state)
{
    return state <= PROF_WORKER_UNPROFILED ? prof_worker_state_name(state) : NULL;
}

static const char *role_name(unsigned role)
{
    return role < PROF_ROLE_END ? prof_process_role_name(role) : NULL;
}

static const char *scope_name(unsigned scope)
{
    return scope <= PROF_SCOPE_ALL ? prof_census_scope_name(scope) : NULL;
}

static const char *incident_name(unsigned kind)
{
    return kind < PROF_INCIDENT_KIND_END ? prof_incident_kind_names[kind] : NULL;
}

static const column heading_columns[] = {
    COLUMN(1, AS_ID, heading, version),
    COLUMN(2, AS_ID, heading, profile.id),
    NAMED(3, heading, profile.event, event_name),
    COLUMN(4, AS_TEXT, heading, profile.engine),
    COLUMN(5, AS_TEXT, heading, profile.software),
    COLUMN(6, AS_TIME, heading, profile.started_unix_ns),
    COLUMN(7, AS_FIGURE, heading, profile.duration_ns),
    COLUMN(8, AS_FIGURE, heading, profile.span_ns),
    COLUMN(9, AS_FIGURE, heading, profile.period),
    COLUMN(10, AS_BOOL, heading, profile.running),
    COLUMN(11, AS_BOOL, heading, profile.has_split_requests),
    COLUMN(12, AS_BOOL, heading, profile.has_allocated),
    COLUMN(13, AS_BOOL, heading, profile.is_audited),
    COLUMN(14, AS_BOOL, heading, is_reversed),
    COLUMN(15, AS_ID, heading, profile.base_id),
    COLUMN(16, AS_BOOL, heading, profile.growth.is_known),
    COLUMN(17, AS_FIGURE, heading, profile.growth.rss),
    COLUMN(18, AS_FIGURE, heading, profile.growth.explained),
    COLUMN(19, AS_FIGURE, heading, profile.processes.span_ns),
    NAMED(20, heading, profile.processes.scope, scope_name),
    COLUMN(21, AS_TEXT, heading, profile.listing.origin),
    COLUMN(22, AS_FIGURE, heading, profile.listing.duration_ns),
    COLUMN(23, AS_FIGURE, heading, profile.listing.period),
    COLUMN(24, AS_FIGURE, heading, profile.listing.workers),
    COLUMN(25, AS_FIGURE, heading, profile.listing.bytes),
    COLUMN(26, AS_FIGURE, heading, profile.latency.slower_ns),
    COLUMN(27, AS_BOOL, heading, profile.latency.is_snapshot),
    COLUMN(40, AS_ID, heading, profile.incident.id),
    NAMED(41, heading, profile.incident.kind, incident_name),
    COLUMN(42, AS_INT32, heading, profile.incident.count),
    COLUMN(43, AS_INT32, heading, profile.incident.pid),
    COLUMN(44, AS_TIME, heading, profile.incident.started_unix_ns),
    COLUMN(45, AS_FIGURE, heading, profile.incident.duration_ns),
    COLUMN(46, AS_TIME, heading, profile.incident.last_unix_ns),
    COLUMN(47, AS_CHARS, heading, profile.incident.server),
    COLUMN(48, AS_CHARS, heading, profile.incident.location),
    COLUMN(49, AS_CHARS, heading, profile.incident.summary),
    COLUMN(50, AS_ID, heading, profile.incident.profiles[PROF_INCIDENT_PROFILE]),
    COLUMN(51, AS_ID, heading, profile.incident.profiles[PROF_INCIDENT_BASE]),
    COLUMN(52, AS_ID, heading, profile.incident.profiles[PROF_INCIDENT_OTHER]),
    {0},
};

static const column worker_columns[] = {
    COLUMN(1, AS_INT32, prof_worker, pid),
    NAMED(2, prof_worker, state, state_name),
    COLUMN(3, AS_BOOL, prof_worker, delivered),
    COLUMN(4, AS_FIGURE, prof_worker, kernel_cpu_ns),
    COLUMN(5, AS_FIGURE, prof_worker, rss_before),
    COLUMN(6, AS_FIGURE, prof_worker, rss_after),
    {0},
};

static const column requests_columns[] = {
    COLUMN(1, AS_TEXT, prof_requests, labels.server),
    COLUMN(2, AS_TEXT, prof_requests, labels.location),
    COLUMN(3, AS_INT32, prof_requests, labels.pid),
    COLUMN(4, AS_FIGURE, prof_requests, count),
    {0},
};

static const column process_columns[] = {
    COLUMN(1, AS_INT32, prof_process_usage, pid),
    COLUMN(2, AS_INT32, prof_process_usage, count),
    NAMED(3, prof_process_usage, role, role_name),
    COLUMN(4, AS_CHARS, prof_process_usage, name),
    COLUMN(5, AS_FIGURE, prof_process_usage, cpu_ns),
    COLUMN(6, AS_FIGURE, prof_process_usage, rss_before),
    COLUMN(7, AS_FIGURE, prof_process_usage, rss_after),
    {0},
};

static const column draining_columns[] = {
    COLUMN(1, AS_INT32, prof_draining_worker, drain.pid),
    COLUMN(2, AS_TIME, prof_draining_worker, drain.since_unix_ns),
    COLUMN(3, AS_INT32, prof_draining_worker, drain.connections),
    COLUMN(4, AS_INT32, prof_draining_worker, drain.requests),
    COLUMN(5, AS_INT32, prof_draining_worker, drain.upgraded),
    COLUMN(6, AS_TEXT, prof_draining_worker, server),
    COLUMN(7, AS_TEXT, prof_draining_worker, location),
    {0},
};

static const column durations_columns[] = {
    COLUMN(1, AS_TEXT, prof_durations, labels.server),
    COLUMN(2, AS_TEXT, prof_durations, labels.location),
    COLUMN(3, AS_INT32, prof_durations, labels.pid),
    COLUMN(4, AS_INT32, prof_durations, bucket),
    COLUMN(5, AS_BOOL, prof_durations, is_upgraded),
    COLUMN(6, AS_FIGURE, prof_durations, count),
    COLUMN(7, AS_FIGURE, prof_durations, in_flight),
    COLUMN(8, AS_FIGURE, prof_durations, total_ns),
    COLUMN(9, AS_FIGURE, prof_durations, max_ns),
    COLUMN(10, AS_FIGURE, prof_durations, covered_ns),
    {0},
};

static const column slow_columns[] = {
    COLUMN(1, AS_TEXT, prof_slow_request, labels.server),
    COLUMN(2, AS_TEXT, prof_slow_request, labels.location),
    COLUMN(3, AS_INT32, prof_slow_request, labels.pid),
    COLUMN(4, AS_INT32, prof_slow_request, status),
    COLUMN(5, AS_TIME, prof_slow_request, started_unix_ns),
    COLUMN(6, AS_FIGURE, prof_slow_request, duration_ns),
    COLUMN(7, AS_FIGURE, prof_slow_request, covered_ns),
    COLUMN(8, AS_TAGS, prof_slow_request, labels.tags),
    {0},
};

static void write_tags(prof_buffer *out, unsigned number, const char *tags)
{
    while (tags != NULL && *tags != '\0') {
        size_t length = strcspn(tags, "\n");

        prof_protobuf_bytes(out, number, tags, length);
        tags += length + (tags[length] != '\0');
    }
}

static void write_column(prof_buffer *out, const column *which, const void *value)
{
    const char *text = NULL;

    switch (which->type) {
    case AS_INT32:
        prof_protobuf_integer(out, which->number, (uint64_t)(int64_t) * (const int32_t *)value);
        break;
    case AS_BOOL:
        prof_protobuf_integer(out, which->number, *(const bool *)value);
        break;
    case AS_TEXT:
        text = *(const char *const *)value;
        break;
    case AS_TAGS:
        write_tags(out, which->number, *(const char *const *)value);
        break;
    case AS_CHARS:
        text = value;
        break;
    case AS_NAME:
        text = which->name_of(*(const unsigned *)value);
        break;
    default:
        prof_protobuf_integer(out, which->number, *(const uint64_t *)value);
    }
    if (text != NULL) {
        prof_protobuf_bytes(out, which->number, text, strlen(text));
    }
}

static void write_row(prof_buffer *out, unsigned field, const column *columns, const void *row)
{
    size_t message = prof_protobuf_open(out, field);

    for (const column *each = columns; each->number != 0; each++) {
        write_column(out, each, (const char *)row + each->offset);
    }
    prof_protobuf_close(out, message);
}

static void write_rows(prof_buffer *out, unsigned field, const column *columns,
                       const prof_buffer *rows, size_t size)
{
    for (size_t at = 0; at < rows->length; at += size) {
        write_row(out, field, columns, rows->data + at);
    }
}

void prof_extension_write(prof_buffer *out, const prof_profile *profile, bool is_reversed)
{
    write_row(out, HEADING, heading_columns, &(heading){PROF_SAVED_VERSION, is_reversed, *profile});
    write_rows(out, WORKER, worker_columns, &profile->workers, sizeof(prof_worker));
    for (uint32_t i = 0; i < profile->requests.count; i++) {
        write_row(out, REQUESTS, requests_columns, prof_map_value(&profile->requests, i));
    }
    write_rows(out, PROCESS, process_columns, &profile->processes.rows, sizeof(prof_process_usage));
    write_rows(out, DRAINING, draining_columns, &profile->draining, sizeof(prof_draining_worker));
    write_rows(out, DURATIONS, durations_columns, &profile->latency.durations,
               sizeof(prof_durations));
}

void prof_extension_write_slow(prof_buffer *out, const prof_slow_request *request)
{
    write_row(out, SLOW_REQUEST, slow_columns, request);
}

const char *prof_extension_text(prof_profile *profile, prof_cursor bytes)
{
    size_t length = bytes.left < LONGEST_TEXT ? bytes.left : LONGEST_TEXT;
    char text[LONGEST_TEXT + 1];

    prof_cursor_copy(&bytes, text, length);
    text[length] = '\0';
    return prof_profile_text(profile, text);
}

static const char *add_tag(prof_profile *profile, const char *tags, const char *line)
{
    const char *equals = strchr(line, '=');
    const char *name =
        equals != NULL ? prof_profile_printf(profile, "%.*s", (int)(equals - line), line) : NULL;

    return name != NULL && prof_tags_can_add(tags, name, equals + 1)
               ? prof_tags_add(profile, tags, name, equals + 1)
               : tags;
}

static bool read_column(prof_profile *profile, const column *which,
                        const prof_protobuf_field *field, void *value)
{
    int64_t number = (int64_t)field->integer;
    const char *text = which->type >= AS_TEXT ? prof_extension_text(profile, field->bytes) : "";
    prof_cursor bytes = field->bytes;

    switch (which->type) {
    case AS_INT32:
        *(int32_t *)value = (int32_t)number;
        return number >= INT32_MIN && number <= INT32_MAX;
    case AS_BOOL:
        *(bool *)value = number != 0;
        return true;
    case AS_TEXT:
        *(const char **)value = text;
        return true;
    case AS_TAGS:
        *(const char **)value = add_tag(profile, *(const char **)value, text);
        return true;
    case AS_CHARS:
        prof_cursor_copy(&bytes, value, bytes.left < which->size ? bytes.left : which->size - 1);
        return true;
    case AS_NAME:
        for (unsigned i = 0; which->name_of(i) != NULL; i++) {
            *(unsigned *)value = strcmp(which->name_of(i), text) == 0 ? i : *(unsigned *)value;
        }
        return true;
    default:
        *(uint64_t *)value = field->integer;
        return which->type == AS_FIGURE ? number >= -PROF_MAX_AMOUNT && number <= PROF_MAX_AMOUNT
                                        : which->type == AS_ID || field->integer <= LATEST_TIME;
    }
}

static bool read_row(prof_profile *profile, prof_cursor message, const column *columns, void *row)
{
    prof_protobuf_field field;
    bool is_sound = true;

    while (prof_protobuf_next(&message, &field)) {
        for (const column *each = columns; each->number != 0; each++) {
            if (each->number == field.number) {
                is_sound &= read_column(profile, each, &field, (char *)row + each->offset);
            }
        }
    }
    return is_sound && !message.failed;
}

bool prof_fail_unreadable(prof_error *error)
{
    prof_fail(error, PROF_BAD_PARAMETER, "the saved profile is damaged, or is no pprof file");
    return prof_hint(error, "Use a whole file from format=pprof, as it was downloaded. curl posts "
                            "one with --data-binary, not with -d.");
}

bool prof_extension_read_heading(prof_profile *profile, prof_cursor message, bool *is_reversed,
                                 prof_error *error)
{
    heading found = {.profile = *profile};

    found.profile.event = PROF_EVENT_END;
    bool is_sound = read_row(&found.profile, message, heading_columns, &found);
    *profile = found.profile;
    *is_reversed = found.is_reversed;
    if (profile->incident.kind == PROF_INCIDENT_KIND_END) {
        profile->incident = (prof_incident){.kind = PROF_INCIDENT_KIND_END};
    }

    if (prof_profile_failed(profile)) {
        return prof_fail_no_memory(error);
    }
    if (found.version > PROF_SAVED_VERSION || (is_sound && profile->event == PROF_EVENT_END)) {
        prof_fail(error, PROF_BAD_PARAMETER,
                  "the saved profile has a format or an event that this profiler does not know "
                  "(its version is %" PRIu64 ")",
                  found.version);
        return prof_hint(error, "Upgrade the profiler, or open the file with go tool pprof.");
    }
    return (is_sound && found.version > 0 && profile->period > 0 &&
            profile->period <= PROF_MAX_PERIOD && profile->duration_ns >= 0 &&
            profile->span_ns >= 0 && profile->processes.span_ns >= 0) ||
           prof_fail_unreadable(error);
}

static bool read_worker(prof_profile *profile, prof_cursor message)
{
    size_t count = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    prof_worker worker = {0};

    if (!read_row(profile, message, worker_columns, &worker) ||
        (count > 0 && PROF_ITEMS(&profile->workers, prof_worker)[count - 1].pid > worker.pid)) {
        return false;
    }
    prof_buffer_append(&profile->workers, &worker, sizeof(worker));
    return true;
}

static prof_labels no_labels(prof_profile *profile)
{
    const char *none = prof_profile_text(profile, PROF_NO_LABEL);
    return (prof_labels){.server = none, .location = none};
}

static bool read_durations(prof_profile *profile, prof_cursor message)
{
    prof_durations row = {.labels = no_labels(profile)};
    bool is_sound = read_row(profile, message, durations_columns, &row);

    prof_buffer_append(&profile->latency.durations, &row, sizeof(row));
    return is_sound && row.bucket < PROF_DURATION_BUCKETS &&
           (row.count | row.in_flight | row.total_ns | row.max_ns | row.covered_ns) >= 0;
}

static bool read_slow(prof_profile *profile, prof_cursor message)
{
    prof_slow_request row = {.labels = no_labels(profile),
                             .first_part =
                                 PROF_ITEM_COUNT(&profile->latency.parts, prof_slow_part)};
    bool is_sound = read_row(profile, message, slow_columns, &row);

    prof_buffer_append(&profile->latency.slowest, &row, sizeof(row));
    return is_sound && (row.duration_ns | row.covered_ns) >= 0;
}

static bool read_requests(prof_profile *profile, prof_cursor message)
{
    prof_requests row = {.labels = no_labels(profile)};
    prof_requests *requests = read_row(profile, message, requests_columns, &row)
                                  ? prof_profile_add_requests(profile, &row.labels)
                                  : NULL;
    if (requests != NULL) {
        requests->count = row.count;
    }
    return requests != NULL;
}

bool prof_extension_read_row(prof_profile *profile, const prof_protobuf_field *field)
{
    prof_process_usage process = {.role = PROF_ROLE_OTHER};
    void *row;

    switch (field->number) {
    case WORKER:
        return read_worker(profile, field->bytes);
    case REQUESTS:
        return read_requests(profile, field->bytes);
    case DURATIONS:
        return read_durations(profile, field->bytes);
    case SLOW_REQUEST:
        return read_slow(profile, field->bytes);
    case PROCESS:
        row = PROF_PUSH(&profile->processes.rows, prof_process_usage);
        return row != NULL && read_row(profile, field->bytes, process_columns,
                                       memcpy(row, &process, sizeof(process)));
    case DRAINING:
        row = PROF_PUSH(&profile->draining, prof_draining_worker);
        return row != NULL && read_row(profile, field->bytes, draining_columns, row);
    default:
        return true;
    }
}
