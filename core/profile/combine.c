#include "profile/combine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "profile/processes.h"

typedef struct {
    prof_profile *profile;
    const prof_profile *from;
    bool is_base;
    double scale;
    struct {
        double count;
        double value;
        double requests;
    } remainders;
    uint32_t *sites; /* by index in `from`: the index in `profile` plus one, or 0 */
    prof_map labels; /* those of `from` -> those of `profile` */
} combiner;

uint32_t prof_profile_add_saved_object(prof_profile *profile, const prof_object_identity *identity,
                                       const char *path)
{
    uint32_t index = prof_map_find(&profile->objects, identity, sizeof(*identity));

    if (index == PROF_NO_INDEX &&
        (index = prof_profile_add_object(profile, identity, path)) != PROF_NO_INDEX) {
        prof_profile_object(profile, index)->raw_path = "";
    }
    return index;
}

/* A recorded function may yet be named from its file, and a saved one never: their keys differ. */
typedef struct {
    uintptr_t words[5];
} saved_script_key;

static saved_script_key key_of(const prof_function *function)
{
    return (saved_script_key){{(uintptr_t)function->object_name, (uintptr_t)function->file,
                               (uintptr_t)function->linker_name, function->first_line}};
}

static uint32_t add_script_site(prof_profile *profile, const prof_function *saved, uint32_t line)
{
    prof_function function = {
        .linker_name = prof_profile_text(profile, saved->linker_name),
        .object_name = prof_profile_text(profile, saved->object_name),
        .naming = PROF_NAMED_BY_SCRIPT,
        .file = prof_profile_text(profile, saved->file),
        .first_line = saved->first_line,
    };
    saved_script_key key = key_of(&function);
    bool added;
    uint32_t index = prof_map_put(&profile->functions, &key, sizeof(key), &added);

    if (added) {
        prof_profile_name_script(profile, &function, function.linker_name);
        *prof_profile_function(profile, index) = function;
        profile->has_scripts = true;
    }
    uint32_t site_of_line[] = {PROF_NO_INDEX, index, line};
    uint32_t site = prof_map_put(&profile->sites, site_of_line, sizeof(site_of_line), &added);
    if (added) {
        *prof_profile_site(profile, site) = (prof_site){
            .object = PROF_NO_INDEX, .function = index, .line = line, .file = function.file};
    }
    return site;
}

uint32_t prof_profile_add_saved_site(prof_profile *profile, const prof_site *site,
                                     const prof_function *function)
{
    if (function->naming == PROF_NAMED_BY_SCRIPT) {
        return add_script_site(profile, function, site->line);
    }
    if (site->object == PROF_NO_INDEX) {
        return prof_profile_add_marker_site(profile, function->name);
    }
    uint32_t next = profile->sites.count;
    uint32_t index = prof_profile_add_site(profile, site->object, site->address);

    if (index == next) {
        prof_site *added = prof_profile_site(profile, index);

        *added = *site;
        added->file = prof_profile_text(profile, site->file);
        added->function = prof_profile_add_function(profile, function->name, function->linker_name,
                                                    function->object_name, function->naming);
    }
    return index;
}

void prof_profile_join_scripts(prof_profile *profile)
{
    for (uint32_t i = 0; profile->has_scripts && i < profile->sites.count; i++) {
        prof_site *site = prof_profile_site(profile, i);
        const prof_function *function = prof_profile_function(profile, site->function);
        saved_script_key key = key_of(function);
        uint32_t saved = prof_map_find(&profile->functions, &key, sizeof(key));

        if (function->naming == PROF_NAMED_BY_SCRIPT && saved != PROF_NO_INDEX) {
            site->function = saved;
        }
    }
}

static uint32_t site_of(combiner *with, uint32_t index)
{
    if (with->sites[index] == 0) {
        prof_site site = *prof_profile_site(with->from, index);

        if (site.object != PROF_NO_INDEX) {
            const prof_object *object = prof_profile_object(with->from, site.object);
            site.object =
                prof_profile_add_saved_object(with->profile, &object->identity, object->path);
        }
        with->sites[index] =
            1 + prof_profile_add_saved_site(with->profile, &site,
                                            prof_profile_function(with->from, site.function));
    }
    return with->sites[index] - 1;
}

static prof_labels labels_of(combiner *with, const prof_labels *labels)
{
    bool is_new;
    prof_labels *own = prof_map_slot(&with->labels, labels, sizeof(*labels), &is_new);

    if (own == NULL) {
        with->profile->scratch.failed = true;
        return (prof_labels){0};
    }
    if (is_new) {
        *own = *labels;
        own->server = prof_profile_text(with->profile, labels->server);
        own->location = prof_profile_text(with->profile, labels->location);
        if (labels->tags != NULL) {
            own->tags = prof_profile_intern(with->profile, labels->tags, strlen(labels->tags));
        }
    }
    return *own;
}

/* Scales an amount in place, and leaves what rounding took for the next. False if it is too much.
 */
static bool weigh(combiner *with, int64_t *amount, double *remainder)
{
    double scaled = (double)*amount * with->scale;

    if (!(fabs(scaled) <= (double)PROF_MAX_AMOUNT) || with->profile->combined > PROF_MAX_TOTAL) {
        return false;
    }
    if (with->scale != 1 && *amount > 0) {
        *amount = llround(scaled + *remainder);
        *remainder += scaled - (double)*amount;
    }
    with->profile->combined += llabs(*amount);
    return true;
}

static bool add_sample(combiner *with, const prof_sample *sample)
{
    prof_amount amount = sample->amount;
    uint32_t sites[PROF_MAX_DEPTH];

    if (!weigh(with, &amount.count, &with->remainders.count) ||
        !weigh(with, &amount.value, &with->remainders.value)) {
        return false;
    }
    if (amount.count == 0 && amount.value == 0) {
        return true;
    }
    for (uint32_t i = 0; i < sample->depth; i++) {
        sites[i] = site_of(with, sample->sites[i]);
    }
    prof_labels labels = labels_of(with, &sample->labels);
    prof_sample *added = prof_profile_add_sample(with->profile, sites, sample->depth, &labels);
    if (added != NULL) {
        *(with->is_base ? &added->base : &added->amount) = amount;
    }
    return added != NULL;
}

static bool add_requests(combiner *with, const prof_requests *requests)
{
    int64_t count = requests->count;
    prof_labels labels = labels_of(with, &requests->labels);
    prof_requests *sum =
        !prof_profile_failed(with->profile) && weigh(with, &count, &with->remainders.requests)
            ? prof_profile_add_requests(with->profile, &labels)
            : NULL;

    if (sum != NULL) {
        *(with->is_base ? &sum->base_count : &sum->count) += count;
    }
    return sum != NULL;
}

/* Percentiles need no scaling. */
static void add_base_durations(combiner *with)
{
    const prof_buffer *rows = &with->from->latency.durations;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_durations); i++) {
        prof_durations row = PROF_ITEMS(rows, prof_durations)[i];

        row.labels = labels_of(with, &row.labels);
        row.is_base = true;
        prof_buffer_append(&with->profile->latency.durations, &row, sizeof(row));
    }
    if (with->from->latency.slower_ns != with->profile->latency.slower_ns) {
        prof_profile_note(with->profile, "The base was recorded with another value of slower, so "
                                         "only the percentiles compare.");
    }
}

static bool fail_too_large(prof_error *error)
{
    return prof_fail(error, PROF_BAD_PARAMETER, "the saved profile's amounts are too large");
}

static bool combine(combiner with, prof_error *error)
{
    const prof_profile *from = with.from;

    with.labels = PROF_MAP_OF(prof_labels);
    with.sites = prof_alloc(from->sites.count, sizeof(*with.sites));
    with.profile->scratch.failed |= with.sites == NULL;
    with.profile->has_split_requests |= from->has_split_requests;

    bool succeeded = with.sites != NULL;
    for (size_t i = 0; succeeded && i < prof_profile_sample_count(from); i++) {
        succeeded = add_sample(&with, prof_profile_sample(from, i));
    }
    for (uint32_t i = 0; succeeded && i < from->requests.count; i++) {
        succeeded = add_requests(&with, prof_map_value(&from->requests, i));
    }
    if (with.is_base) {
        add_base_durations(&with);
    }
    prof_free(with.sites);
    prof_map_free(&with.labels);
    if (prof_profile_failed(with.profile)) {
        return prof_fail_no_memory(error);
    }
    return succeeded || fail_too_large(error);
}

bool prof_combine_count(prof_profile *profile, size_t first, prof_error *error)
{
    for (size_t i = first; i < prof_profile_sample_count(profile); i++) {
        prof_amount amount = prof_profile_sample(profile, i)->amount;

        if (profile->combined > PROF_MAX_TOTAL) {
            return fail_too_large(error);
        }
        profile->combined += amount.count + amount.value;
    }
    return true;
}

bool prof_combine_samples(prof_profile *profile, const prof_profile *from, prof_error *error)
{
    return combine((combiner){.profile = profile, .from = from, .scale = 1}, error);
}

bool prof_combine_base(prof_profile *profile, const prof_profile *from, double scale,
                       prof_error *error)
{
    profile->base_period = from->period;
    profile->base_scale = scale;
    return combine((combiner){.profile = profile, .from = from, .is_base = true, .scale = scale},
                   error);
}

void prof_combine_description(prof_profile *profile, const prof_profile *from)
{
    profile->engine = prof_profile_text(profile, from->engine);
    profile->software = prof_profile_text(profile, from->software);
    prof_buffer_append(&profile->workers, prof_buffer_text(&from->workers), from->workers.length);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&from->notes, const char *); i++) {
        prof_profile_note(profile, "%s", PROF_ITEMS(&from->notes, const char *)[i]);
    }
    prof_combine_processes(profile, from);
}
