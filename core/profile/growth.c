/* How much of the workers' resident memory a heap profile explains. */
#include "profile/audit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Less than this is what allocators and sampling always leave over. */
#define NOTABLE_BYTES (4.0 * 1024 * 1024)
#define NOTABLE_SHARE 5
#define NOTABLE_DEVIATIONS 3

/* A worker's first capture touches the profiler's code and tables. */
#define OWN_BYTES_A_WORKER (512.0 * 1024)

/* Both figures cover the same workers: those that delivered and whose size is known. */
static size_t measure(prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    bool is_snapshot = profile->duration_ns == 0;
    prof_map counted = {0};

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        if (workers[i].delivered && workers[i].rss_after > 0 &&
            llabs(profile->growth.rss) < PROF_MAX_AMOUNT) {
            prof_map_put(&counted, &workers[i].pid, sizeof(workers[i].pid), NULL);
            profile->growth.rss += workers[i].rss_after - (is_snapshot ? 0 : workers[i].rss_before);
        }
    }
    size_t measured = counted.count;
    bool covers_all = measured == PROF_ITEM_COUNT(&profile->workers, prof_worker);
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        /* Lost samples have no pid. */
        if (covers_all ||
            prof_map_find(&counted, &sample->labels.pid, sizeof(int32_t)) != PROF_NO_INDEX) {
            profile->growth.explained += sample->amount.value;
        }
    }
    profile->growth.is_known = measured > 0;
    profile->scratch.failed |= counted.failed;
    prof_map_free(&counted);
    return measured;
}

static bool is_notable(const prof_profile *profile, int64_t whole, int64_t gap)
{
    size_t workers = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    double deviation = sqrt(fmax((double)whole, 0) * (double)profile->period);

    return (double)gap > NOTABLE_BYTES + (double)workers * OWN_BYTES_A_WORKER &&
           (double)gap > NOTABLE_DEVIATIONS * deviation && gap > whole / NOTABLE_SHARE;
}

bool prof_growth_is_unexplained(const prof_profile *profile)
{
    int64_t rss = profile->growth.rss;
    return is_notable(profile, rss, rss - profile->growth.explained);
}

static const char *where_the_rest_is(const prof_profile *profile)
{
    bool sees_mappings = strcmp(profile->engine, "builtin") == 0;

    if (profile->duration_ns == 0 && sees_mappings) {
        return "The rest of the RSS is code, shared memory, what the master allocated, and free "
               "memory that the allocator keeps: see /memory/statistics.";
    }
    if (profile->duration_ns == 0) {
        return "The rest of the RSS is code, memory that workers share or the allocator keeps, and "
               "mappings such as APR pools and the PHP and LuaJIT heaps: engine=builtin sees those "
               "grow.";
    }
    if (!sees_mappings) {
        return "The rest of the RSS growth may be mapped outside the allocator, as APR pools and "
               "the PHP and LuaJIT heaps are: engine=builtin sees that. Or the allocator keeps it.";
    }
    return "The rest of the RSS growth may be what no engine sees: free memory that the allocator "
           "keeps, older blocks touched for the first time, stacks, files or shared memory. Try "
           "event=page-faults and /memory/statistics.";
}

void prof_explain_growth(prof_profile *profile)
{
    if (profile->event != PROF_EVENT_HEAP) {
        return;
    }
    size_t workers = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    size_t measured = measure(profile);
    int64_t explained = profile->growth.explained;
    int64_t resident = profile->growth.rss > 0 ? profile->growth.rss : 0;

    if (measured > 0 && measured < workers) {
        prof_profile_note(profile,
                          "The RSS, and what the profile explains of it, are those of %zu of the "
                          "%zu workers.",
                          measured, workers);
    }
    if (prof_growth_is_unexplained(profile)) {
        prof_profile_note(profile, "%s", where_the_rest_is(profile));
    } else if (is_notable(profile, explained, explained - resident)) {
        prof_profile_note(profile, "The profile holds more than the RSS shows: that memory reuses "
                                   "freed pages, replaces older blocks, or has not been touched.");
    }
}
