#include "profile/growth.h"

#include <string.h>

/* Less than this is what allocators and sampling always leave over. */
#define NOTABLE_BYTES ((int64_t)4 * 1024 * 1024)
#define NOTABLE_SHARE 5

/* Both figures cover the same workers: those that delivered and whose size is known. */
static void measure(prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    bool is_snapshot = profile->duration_ns == 0;
    prof_map counted = {0};

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        if (workers[i].delivered && workers[i].rss_after > 0) {
            prof_map_put(&counted, &workers[i].pid, sizeof(workers[i].pid), NULL);
            profile->growth.rss += workers[i].rss_after - (is_snapshot ? 0 : workers[i].rss_before);
        }
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        if (prof_map_find(&counted, &sample->labels.pid, sizeof(int32_t)) != PROF_NO_INDEX) {
            profile->growth.explained += sample->amount.value;
        }
    }
    profile->growth.is_known = counted.count > 0;
    profile->scratch.failed |= counted.failed;
    prof_map_free(&counted);
}

static const char *where_the_rest_is(const prof_profile *profile)
{
    if (profile->duration_ns == 0) {
        return "The rest of the RSS is code, shared memory, what the master allocated, and free "
               "memory that the allocator keeps: see /memory/statistics.";
    }
    if (strcmp(profile->engine, "builtin") != 0) {
        return "The rest of the RSS growth may be mapped outside the allocator, as APR pools and "
               "the PHP and LuaJIT heaps are: engine=builtin sees that. Or the allocator keeps it.";
    }
    return "The rest of the RSS growth is seen by no engine: free memory that the allocator keeps, "
           "older blocks touched for the first time, stacks, files or shared memory. Try "
           "event=page-faults and /memory/statistics.";
}

void prof_explain_growth(prof_profile *profile)
{
    if (profile->event != PROF_EVENT_HEAP) {
        return;
    }
    measure(profile);
    int64_t left = profile->growth.rss - profile->growth.explained;

    if (left > NOTABLE_BYTES && left > profile->growth.rss / NOTABLE_SHARE) {
        prof_profile_note(profile, "%s", where_the_rest_is(profile));
    } else if (-left > NOTABLE_BYTES && -left > profile->growth.explained / NOTABLE_SHARE) {
        prof_profile_note(profile, "The profile holds more than the RSS shows: that memory reuses "
                                   "freed pages, replaces older blocks, or has not been touched.");
    }
}
