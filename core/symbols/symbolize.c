#include "symbols/symbolize.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "profile/combine.h"
#include "symbols/advice.h"
#include "symbols/demangle.h"
#include "symbols/lua_names.h"

#define LINE_SEARCH_TIME (500 * PROF_MILLISECOND)

/* The sites to name in one object. */
typedef struct {
    uint32_t index;
    double weight;
    prof_buffer queries; /* of prof_query */
} object_work;

typedef struct {
    prof_profile *profile;
    const prof_symbol_options *options;
    int64_t deadline;
    prof_demangler demangler;
    prof_buffer name;
} symbolizer;

static void weigh_sites(const prof_profile *profile, double *weights)
{
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        double weight = fabs((double)sample->amount.count) + fabs((double)sample->base.count);

        for (uint32_t depth = 0; depth < sample->depth; depth++) {
            weights[sample->sites[depth]] += weight;
        }
    }
}

static bool collect(const prof_profile *profile, object_work *objects)
{
    double *weights = prof_alloc(profile->sites.count, sizeof(*weights));
    bool collected = weights != NULL;

    if (collected) {
        weigh_sites(profile, weights);
    }
    for (uint32_t i = 0; collected && i < profile->sites.count; i++) {
        const prof_site *site = prof_profile_site(profile, i);

        if (site->function == PROF_NO_INDEX) {
            object_work *work = &objects[site->object];
            prof_query query = {
                .address = site->address, .site = i, .start = site->address, .weight = weights[i]};

            work->index = site->object;
            work->weight += weights[i];
            prof_buffer_append(&work->queries, &query, sizeof(query));
            collected = !work->queries.failed;
        }
    }
    prof_free(weights);
    return collected;
}

static int by_address(const void *left, const void *right)
{
    const prof_query *a = left;
    const prof_query *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static int heaviest_first(const void *left, const void *right)
{
    const object_work *a = left;
    const object_work *b = right;

    if (a->weight != b->weight) {
        return a->weight > b->weight ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

static uint32_t add_function(symbolizer *state, uint32_t object, const prof_query *query)
{
    prof_profile *profile = state->profile;
    const char *object_name = prof_profile_object(profile, object)->name;
    const char *role = prof_profile_find_role(profile, object, query->start);

    prof_buffer_truncate(&state->name, 0);
    if (query->symbol.name != NULL) {
        prof_demangle(&state->demangler, query->symbol.name, &state->name);
        return prof_profile_add_function(profile, prof_buffer_text(&state->name),
                                         query->symbol.name, object_name, PROF_NAMED_BY_SYMBOL);
    }
    if (role != NULL) {
        return prof_profile_add_function(profile, role, role, object_name, PROF_NAMED_BY_ROLE);
    }
    prof_buffer_printf(&state->name, "%s+0x%x", object_name, query->start);
    const char *name = prof_buffer_text(&state->name);
    return prof_profile_add_function(profile, name, name, object_name, PROF_NAMED_BY_OFFSET);
}

static bool in_same_function(const prof_query *query, const prof_query *other)
{
    return query->symbol.name == other->symbol.name &&
           (query->symbol.name != NULL || query->start == other->start);
}

static bool name_sites(symbolizer *state, uint32_t object, const prof_lookup *lookup,
                       prof_object_outcome *outcome)
{
    uint32_t function = PROF_NO_INDEX;

    for (const prof_query *query = lookup->queries; query < prof_lookup_end(lookup); query++) {
        if (query == lookup->queries || !in_same_function(query, query - 1)) {
            function = add_function(state, object, query);
        }
        if (function == PROF_NO_INDEX || state->name.failed) {
            return false;
        }
        prof_site *site = prof_profile_site(state->profile, query->site);
        site->function = function;
        site->is_entry =
            query->address == (query->symbol.name != NULL ? query->symbol.start : query->start);
        if (prof_profile_function(state->profile, function)->naming == PROF_NAMED_BY_OFFSET) {
            outcome->unnamed_weight += query->weight;
            outcome->unnamed_sites++;
        }
    }
    return true;
}

static bool symbolize_object(symbolizer *state, const object_work *work,
                             prof_object_outcome *outcome)
{
    prof_lookup lookup = {
        .profile = state->profile,
        .queries = PROF_ITEMS(&work->queries, prof_query),
        .count = PROF_ITEM_COUNT(&work->queries, prof_query),
    };

    qsort(lookup.queries, lookup.count, sizeof(prof_query), by_address);
    outcome->object = prof_profile_object(state->profile, work->index);
    outcome->weight = work->weight;
    outcome->report = prof_read_sources(outcome->object, state->options, state->deadline, &lookup);
    bool named = !outcome->report.out_of_memory && !lookup.names.failed &&
                 name_sites(state, work->index, &lookup, outcome);
    prof_map_free(&lookup.names);
    return named;
}

static bool symbolize_objects(symbolizer *state, object_work *objects, size_t count)
{
    prof_object_outcome *outcomes = prof_alloc(count, sizeof(*outcomes));
    size_t done = 0;
    bool named = outcomes != NULL;

    /* If the time for lines runs out, let it be on the objects that matter least. */
    qsort(objects, count, sizeof(*objects), heaviest_first);
    for (size_t i = 0; named && i < count; i++) {
        if (objects[i].queries.length > 0) {
            named = symbolize_object(state, &objects[i], &outcomes[done++]);
        }
    }
    named = named && prof_advise(state->profile, outcomes, done);
    prof_free(outcomes);
    return named;
}

static bool name_scripts(prof_profile *profile, const prof_symbol_options *options)
{
    bool has_reloaded = profile->earliest_unix_ns < options->config_read_unix_ns;

    return !profile->has_scripts ||
           prof_name_lua_functions(profile, has_reloaded ? options->server_started_unix_ns
                                                         : options->config_read_unix_ns);
}

bool prof_symbolize(prof_profile *profile, const prof_symbol_options *options)
{
    symbolizer state = {
        .profile = profile, .options = options, .deadline = prof_now() + LINE_SEARCH_TIME};
    size_t count = profile->objects.count;
    object_work *objects =
        prof_profile_failed(profile) ? NULL : prof_alloc(count, sizeof(*objects));

    if (objects == NULL) {
        return false;
    }
    bool named = collect(profile, objects) && symbolize_objects(&state, objects, count);
    for (size_t i = 0; i < count; i++) {
        prof_buffer_free(&objects[i].queries);
    }
    prof_free(objects);
    prof_buffer_free(&state.name);
    prof_demangler_close(&state.demangler);
    if (!named || !name_scripts(profile, options) || prof_profile_failed(profile)) {
        return false;
    }
    prof_profile_join_scripts(profile);
    return true;
}
