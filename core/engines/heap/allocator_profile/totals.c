#include "engines/heap/allocator_profile/totals.h"

#include "base/map.h"

typedef struct {
    int64_t reported[PROF_SAMPLE_VALUES]; /* since the last commit */
    int64_t delivered[PROF_SAMPLE_VALUES];
} total;

static prof_handle owner;
static prof_map totals = {.value_size = sizeof(total)}; /* by prof_ref in the owner */

void prof_record_total(prof_capture *continuous, const prof_observation *allocated)
{
    prof_observation stack = *allocated;

    if (continuous->handle != owner) {
        prof_map_free(&totals);
        owner = continuous->handle;
    }
    stack.count = stack.value = 0;
    prof_ref sample = prof_record_allocation(continuous, &stack);
    total *sum = prof_map_slot(&totals, &sample, sizeof(sample), NULL);
    if (sum != NULL) {
        sum->reported[PROF_SAMPLE_COUNT] += allocated->count;
        sum->reported[PROF_SAMPLE_VALUE] += allocated->value;
    }
}

void prof_record_totals_commit(prof_capture *continuous)
{
    prof_counter *lost[PROF_SAMPLE_VALUES] = {&continuous->lost_count, &continuous->lost_value};

    for (uint32_t i = 0; i < totals.count && continuous->handle == owner; i++) {
        prof_counter *values = prof_record_counters(*(const prof_ref *)prof_map_key(&totals, i));
        total *sum = prof_map_value(&totals, i);

        for (size_t value = 0; value < PROF_SAMPLE_VALUES; value++) {
            int64_t growth = sum->reported[value] - sum->delivered[value];
            if (growth > 0) {
                atomic_fetch_add(values != NULL ? &values[value] : lost[value], growth);
                sum->delivered[value] += growth;
            }
            sum->reported[value] = 0;
        }
    }
}
