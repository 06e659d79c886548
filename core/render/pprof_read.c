/* Reads a saved profile back into the model. Nothing in the input is trusted. */
#include <stdlib.h>

#include "base/parse.h"
#include "capture/durations.h"
#include "profile/activity.h"
#include "profile/combine.h"
#include "profile/tags.h"
#include "profile/view.h"
#include "render/gzip.h"
#include "render/pprof_fields.h"

/* The total of the amounts, and that of the rows' figures. Sums of a few such cannot overflow. */
#define LARGEST_TOTAL (4 * PROF_MAX_AMOUNT)

#define PASSES 4

/* A pprof message's integers by field number: those of profile.proto, then the profiler's own. */
#define STANDARD_FIELDS 8
#define FIRST_OWN_FIELD 100
#define SLOT(number)                                                                               \
    ((number) < FIRST_OWN_FIELD ? (number) : (number)-FIRST_OWN_FIELD + STANDARD_FIELDS)

typedef struct {
    uint64_t values[STANDARD_FIELDS + 3];
    prof_cursor nested; /* the last field that is no integer */
} entry;

typedef struct {
    uint32_t object; /* PROF_NO_INDEX for markers and scripts */
    uint64_t base;
} mapping;

typedef struct {
    prof_cursor bytes;
    const char *text; /* NULL until it is needed */
} string;

typedef struct {
    prof_profile *profile;
    prof_profile *sum; /* which gets the samples and their names: often `profile` itself */
    bool is_reversed;
    bool is_damaged;
    bool is_too_large;
    size_t rows;
    size_t text_bytes; /* a long string that many rows use costs its length each time */
    int64_t total;
    const char *no_label;
    const char *label_keys[PROF_GROUP_END];

    /* By id, less one; the strings by index. */
    prof_buffer strings;   /* of string */
    prof_buffer mappings;  /* of mapping */
    prof_buffer functions; /* of prof_cursor */
    prof_buffer sites;     /* of uint32_t */
} reader;

static entry read_entry(reader *from, prof_cursor message)
{
    entry found = {0};
    prof_protobuf_field field;

    while (prof_protobuf_next(&message, &field)) {
        if (field.number < STANDARD_FIELDS && field.bytes.next != NULL) {
            found.nested = field.bytes;
        } else if (field.number < STANDARD_FIELDS ||
                   (field.number >= FIRST_OWN_FIELD && field.number < FIRST_OWN_FIELD + 3)) {
            found.values[SLOT(field.number)] = field.integer;
        }
    }
    from->is_damaged |= message.failed;
    return found;
}

/* Returns the item at `index` of `items`, or NULL. */
static const void *item_at(reader *from, const prof_buffer *items, size_t size, uint64_t index)
{
    from->is_damaged |= index >= items->length / size;
    return index < items->length / size ? items->data + index * size : NULL;
}

static const char *string_at(reader *from, uint64_t index)
{
    string *found = (string *)item_at(from, &from->strings, sizeof(*found), index);

    if (found != NULL && found->text == NULL) {
        found->text = prof_extension_text(from->sum, found->bytes);
    }
    return found != NULL ? found->text : "";
}

static const char *text_of(reader *from, const entry *message, unsigned field)
{
    const char *text = string_at(from, message->values[SLOT(field)]);

    from->text_bytes += strlen(text);
    return text;
}

static void read_build_id(prof_object_identity *identity, const char *digits)
{
    for (; digits[0] != '\0' && digits[1] != '\0' && identity->build_id_length < PROF_MAX_BUILD_ID;
         digits += 2) {
        const char pair[] = {digits[0], digits[1], '\0'};
        identity->build_id[identity->build_id_length++] = (uint8_t)strtoul(pair, NULL, 16);
    }
}

static void read_mapping(reader *from, prof_cursor message)
{
    entry found = read_entry(from, message);
    const char *path = text_of(from, &found, MAPPING_FILE);
    uint64_t text_start = found.values[SLOT(MAPPING_TEXT_START)];
    mapping row = {PROF_NO_INDEX, found.values[MAPPING_START] - text_start};
    prof_object_identity identity = {
        .is_main = found.values[SLOT(MAPPING_IS_MAIN)] != 0,
        .fingerprint = found.values[SLOT(MAPPING_FINGERPRINT)],
        .text_start = text_start,
        .text_end = found.values[MAPPING_LIMIT] - row.base,
        .text_offset = found.values[MAPPING_OFFSET],
    };

    if (strcmp(path, MARKERS_FILE) != 0) {
        read_build_id(&identity, text_of(from, &found, MAPPING_BUILD_ID));
        row.object = prof_profile_add_saved_object(from->sum, &identity, path);
    }
    prof_buffer_append(&from->mappings, &row, sizeof(row));
    from->is_damaged |= found.values[MAPPING_ID] != PROF_ITEM_COUNT(&from->mappings, mapping);
}

/* A naming that is unknown, or out of place, becomes a symbol or a marker. */
static prof_naming read_naming(const char *name, bool has_object)
{
    for (prof_naming each = 0; prof_naming_name(each) != NULL; each++) {
        if (strcmp(name, prof_naming_name(each)) == 0 &&
            has_object == (each < PROF_NAMED_BY_MARKER)) {
            return each;
        }
    }
    return has_object ? PROF_NAMED_BY_SYMBOL : PROF_NAMED_BY_MARKER;
}

/* Adds `site` with the function of its `message`, a Line. */
static uint32_t add_site(reader *from, prof_site site, prof_cursor message)
{
    entry line = read_entry(from, message);
    const prof_cursor *bytes =
        item_at(from, &from->functions, sizeof(*bytes), line.values[LINE_FUNCTION] - 1);

    if (bytes == NULL) {
        return PROF_NO_INDEX;
    }
    entry named = read_entry(from, *bytes);
    prof_function function = {
        .name = text_of(from, &named, FUNCTION_NAME),
        .linker_name = text_of(from, &named, FUNCTION_LINKER_NAME),
        .object_name = text_of(from, &named, FUNCTION_OBJECT),
        .naming = read_naming(text_of(from, &named, FUNCTION_NAMING), site.object != PROF_NO_INDEX),
        .file = text_of(from, &named, FUNCTION_FILE),
        .first_line = (uint32_t)named.values[FUNCTION_START_LINE],
    };
    site.line = (uint32_t)line.values[LINE_NUMBER];
    site.file = function.file;
    from->text_bytes += bytes->left;
    from->is_damaged |= named.values[FUNCTION_ID] != line.values[LINE_FUNCTION];
    return from->is_damaged ? PROF_NO_INDEX
                            : prof_profile_add_saved_site(from->sum, &site, &function);
}

static void read_location(reader *from, prof_cursor message)
{
    entry found = read_entry(from, message);
    const mapping *in =
        item_at(from, &from->mappings, sizeof(*in), found.values[LOCATION_MAPPING] - 1);

    if (in == NULL) {
        return;
    }
    prof_site site = {
        .object = in->object,
        .address = (uint32_t)(found.values[LOCATION_ADDRESS] - in->base),
        .is_entry = found.values[SLOT(LOCATION_IS_ENTRY)] != 0,
    };
    /* The steps of a recording have mostly the same sites. */
    uint32_t index = prof_profile_find_site(from->sum, site.object, site.address);

    index = index != PROF_NO_INDEX ? index : add_site(from, site, found.nested);
    prof_buffer_append(&from->sites, &index, sizeof(index));
    from->is_damaged |= found.values[LOCATION_ID] != PROF_ITEM_COUNT(&from->sites, uint32_t);
}

static int32_t id_in(const char *text)
{
    int64_t id;
    return prof_parse_integer(text, &id) && id <= INT32_MAX ? (int32_t)id : 0;
}

static prof_activity activity_named(const char *name)
{
    prof_activity activity = PROF_ACTIVITY_END - 1;

    while (activity > PROF_ACTIVITY_OTHER && strcmp(prof_activity_names[activity], name) != 0) {
        activity--;
    }
    return activity;
}

static void read_label(reader *from, prof_cursor message, prof_labels *labels)
{
    entry found = read_entry(from, message);
    const char *key = string_at(from, found.values[LABEL_KEY]);
    const char *text = string_at(from, found.values[LABEL_TEXT]);

    if (key == from->label_keys[PROF_GROUP_SERVER]) {
        labels->server = text;
    } else if (key == from->label_keys[PROF_GROUP_LOCATION]) {
        labels->location = text;
    } else if (key == from->label_keys[PROF_GROUP_PID]) {
        labels->pid = id_in(text);
    } else if (key == from->label_keys[PROF_GROUP_THREAD]) {
        labels->thread = id_in(text);
    } else if (key == from->label_keys[PROF_GROUP_ACTIVITY]) {
        labels->activity = activity_named(text);
    } else if (prof_tags_can_add(labels->tags, key, text)) {
        uint32_t known = from->sum->strings.count;

        labels->tags = prof_tags_add(from->sum, labels->tags, key, text);
        from->text_bytes += from->sum->strings.count != known ? strlen(labels->tags) : 0;
    }
}

static int64_t add_to_total(reader *from, int64_t figure)
{
    if (figure < -PROF_MAX_AMOUNT || figure > PROF_MAX_AMOUNT || from->total > LARGEST_TOTAL) {
        from->is_damaged = true;
        return 0;
    }
    from->total += llabs(figure);
    return figure;
}

static prof_amount read_amount(reader *from, prof_cursor *values)
{
    prof_amount amount;

    amount.count = add_to_total(from, (int64_t)prof_cursor_uleb(values));
    amount.value = add_to_total(from, (int64_t)prof_cursor_uleb(values));
    from->is_damaged |= values->failed || amount.count < 0 || amount.value < 0;
    return amount;
}

/* Returns the sample that it has added, or NULL. */
static prof_sample *read_sample(reader *from, prof_cursor message)
{
    prof_labels labels = {.server = from->no_label, .location = from->no_label};
    prof_cursor ids = {0};
    prof_cursor values = {0};
    prof_protobuf_field field;
    uint32_t sites[PROF_MAX_DEPTH];
    size_t depth = 0;
    uint64_t duration_class = 0;

    while (prof_protobuf_next(&message, &field)) {
        ids = field.number == SAMPLE_LOCATIONS ? field.bytes : ids;
        values = field.number == SAMPLE_VALUES ? field.bytes : values;
        duration_class = field.number == SAMPLE_DURATION_CLASS ? field.integer : duration_class;
        if (field.number == SAMPLE_LABEL) {
            read_label(from, field.bytes, &labels);
        }
    }
    for (; ids.left > 0 && depth < PROF_MAX_DEPTH; depth++) {
        const uint32_t *site =
            item_at(from, &from->sites, sizeof(*site), prof_protobuf_next_varint(&ids) - 1);
        sites[from->is_reversed ? PROF_MAX_DEPTH - 1 - depth : depth] = site != NULL ? *site : 0;
    }
    from->is_damaged |=
        message.failed || depth == 0 || ids.left > 0 || duration_class >= PROF_DURATION_CLASSES;

    const uint32_t *stack = from->is_reversed ? sites + PROF_MAX_DEPTH - depth : sites;
    prof_sample *sample =
        from->is_damaged ? NULL : prof_profile_add_sample(from->sum, stack, depth, &labels);
    if (sample != NULL && from->profile->has_allocated) {
        sample->allocated = read_amount(from, &values);
    }
    if (sample != NULL) {
        sample->amount = read_amount(from, &values);
        sample->duration_class = (uint32_t)duration_class;
    }
    return sample;
}

/* A part belongs to the slow request before it. */
static void read_slow_part(reader *from, prof_cursor message)
{
    prof_profile *profile = from->profile;
    size_t requests = PROF_ITEM_COUNT(&profile->latency.slowest, prof_slow_request);
    const prof_sample *sample = read_sample(from, message);

    from->is_damaged |= requests == 0;
    if (sample != NULL && requests > 0) {
        prof_slow_part part = {sample->sites, sample->depth, sample->amount.value};

        prof_buffer_append(&profile->latency.parts, &part, sizeof(part));
        PROF_ITEMS(&profile->latency.slowest, prof_slow_request)[requests - 1].part_count++;
        prof_buffer_truncate(&profile->samples, profile->samples.length - sizeof(*sample));
    }
}

static void read_field(reader *from, const prof_protobuf_field *field)
{
    const char *text;

    switch (field->number) {
    case STRING_TABLE:
        prof_buffer_append(&from->strings, &(string){field->bytes, NULL}, sizeof(string));
        break;
    case FUNCTION:
        prof_buffer_append(&from->functions, &field->bytes, sizeof(field->bytes));
        break;
    case MAPPING:
        read_mapping(from, field->bytes);
        break;
    case COMMENT:
        text = prof_profile_text(from->profile, string_at(from, field->integer));
        from->text_bytes += strlen(text);
        prof_buffer_append(&from->profile->notes, &text, sizeof(text));
        break;
    case LOCATION:
        read_location(from, field->bytes);
        break;
    case SAMPLE:
        read_sample(from, field->bytes);
        break;
    case SLOW_PART:
        if (from->sum == from->profile) {
            read_slow_part(from, field->bytes);
        }
        break;
    default:
        from->is_damaged |= !prof_extension_read_row(from->profile, field);
    }
}

static bool is_out_of_memory(const reader *from)
{
    return prof_profile_failed(from->profile) || prof_profile_failed(from->sum) ||
           from->strings.failed || from->mappings.failed || from->functions.failed ||
           from->sites.failed;
}

/* Fields may come in any order, so each is read in the pass after those that it refers to. */
static int pass_of(uint64_t number)
{
    return number == SAMPLE || number == SLOW_REQUEST || number == SLOW_PART ? 3
           : number == LOCATION                                              ? 2
                                : number == MAPPING || number == COMMENT;
}

static void read_fields(reader *from, prof_cursor whole)
{
    /* The first pass finds where the fields of each other one begin and end. */
    prof_cursor spans[PASSES] = {whole};
    prof_protobuf_field field;
    bool goes_on = true;

    for (int pass = 0; pass < PASSES; pass++) {
        prof_cursor rest = spans[pass];

        goes_on &= !is_out_of_memory(from);
        for (const uint8_t *at = rest.next; goes_on && prof_protobuf_next(&rest, &field);
             at = rest.next) {
            int own = pass_of(field.number);

            if (own == pass) {
                read_field(from, &field);
                from->is_too_large =
                    ++from->rows > PROF_SAVED_MOST_ROWS || from->text_bytes > PROF_SAVED_MOST_BYTES;
                /* The first pass only collects, which is safe without memory. */
                goes_on = !from->is_damaged && !from->is_too_large &&
                          (pass == 0 || !is_out_of_memory(from));
            } else if (pass == 0) {
                const uint8_t *first = spans[own].next != NULL ? spans[own].next : at;
                spans[own] = prof_cursor_over(first, (size_t)(rest.next - first));
            }
        }
        from->is_damaged |= rest.failed;
        goes_on &= !rest.failed;
    }
    /* The string table comes last, so an uncompressed file that was cut short lacks it. */
    from->is_damaged |= from->strings.length == 0;
}

/* Reports add these figures up. */
static void check_totals(reader *from)
{
    const prof_profile *profile = from->profile;

    for (uint32_t i = 0; i < profile->requests.count; i++) {
        add_to_total(from, ((const prof_requests *)prof_map_value(&profile->requests, i))->count);
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        const prof_worker *worker = &PROF_ITEMS(&profile->workers, prof_worker)[i];
        add_to_total(from, worker->kernel_cpu_ns);
        add_to_total(from, worker->rss_before);
        add_to_total(from, worker->rss_after);
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->latency.durations, prof_durations); i++) {
        const prof_durations *row = &PROF_ITEMS(&profile->latency.durations, prof_durations)[i];
        add_to_total(from, row->count);
        add_to_total(from, row->in_flight);
    }
}

static bool fail_too_large(prof_error *error)
{
    prof_fail(error, PROF_BAD_PARAMETER, "the saved profile holds over %zu MiB or %d entries",
              PROF_SAVED_MOST_BYTES >> 20, PROF_SAVED_MOST_ROWS);
    return prof_hint(error, "Save a shorter one, or one with a filter such as location.");
}

static bool read_heading(reader *from, prof_cursor whole, prof_error *error)
{
    prof_protobuf_field field;

    if (!prof_protobuf_next(&whole, &field) || field.bytes.next == NULL) {
        return prof_fail_unreadable(error);
    }
    if (field.number != HEADING) {
        prof_fail(error, PROF_BAD_PARAMETER, "the saved profile lacks this profiler's own fields");
        return prof_hint(error, "Use a file from format=pprof, as it was downloaded. The routes "
                                "for scrapers leave those fields out, and pprof drops them.");
    }
    return prof_extension_read_heading(from->profile, field.bytes, &from->is_reversed, error);
}

static bool read_body(reader *from, prof_cursor whole, prof_error *error)
{
    prof_profile *profile = from->profile;

    if (profile->base_id != 0) {
        prof_fail(error, PROF_BAD_PARAMETER, "the saved profile is a difference");
        return prof_hint(error, "Save one without base.");
    }
    if (from->sum != profile && profile->event != PROF_EVENT_CPU) {
        return prof_fail(error, PROF_BAD_PARAMETER, "the saved profile is not of the CPU");
    }
    profile->has_allocated &= profile->event == PROF_EVENT_HEAP;
    from->no_label = prof_profile_text(from->sum, PROF_NO_LABEL);
    for (prof_group group = 0; group < PROF_GROUP_END; group++) {
        from->label_keys[group] = prof_profile_text(from->sum, prof_group_names[group]);
    }
    read_fields(from, whole);
    check_totals(from);
    return is_out_of_memory(from) ? prof_fail_no_memory(error)
           : from->is_too_large   ? fail_too_large(error)
                                  : !from->is_damaged || prof_fail_unreadable(error);
}

static bool read_saved(prof_profile *profile, prof_profile *sum, prof_cursor input, bool is_whole,
                       prof_error *error)
{
    size_t most = is_whole ? PROF_SAVED_MOST_BYTES : PROF_SAVED_HEADING_BYTES;
    reader from = {.profile = profile, .sum = sum};
    prof_buffer plain = {0};
    bool has_ended = true;

    if (prof_is_gzip(input.next, input.left)) {
        has_ended = prof_gunzip(&plain, input.next, input.left, most);
        input = prof_cursor_over(plain.data, plain.length);
    }
    bool succeeded = plain.failed                    ? prof_fail_no_memory(error)
                     : is_whole && input.left > most ? fail_too_large(error)
                     : is_whole && !has_ended        ? prof_fail_unreadable(error)
                                                     : read_heading(&from, input, error) &&
                                                    (!is_whole || read_body(&from, input, error));
    prof_buffer_free(&plain);
    prof_buffer_free(&from.strings);
    prof_buffer_free(&from.mappings);
    prof_buffer_free(&from.functions);
    prof_buffer_free(&from.sites);
    return succeeded;
}

bool prof_saved_read(prof_profile *profile, const void *bytes, size_t size, prof_error *error)
{
    return read_saved(profile, profile, prof_cursor_over(bytes, size), true, error);
}

bool prof_saved_read_step(prof_profile *profile, prof_profile *sum, const void *bytes, size_t size,
                          prof_error *error)
{
    return read_saved(profile, sum, prof_cursor_over(bytes, size), true, error);
}

bool prof_saved_read_heading(prof_profile *profile, const void *bytes, size_t size,
                             prof_error *error)
{
    return read_saved(profile, profile, prof_cursor_over(bytes, size), false, error);
}
