/* Corrects CPU samples by the scheduler's clock. */
#include "profile/load.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "capture/participants.h"

typedef struct {
    double exact;
    double ticks;
} clocks;

typedef struct {
    prof_map workers;     /* pid -> clocks */
    clocks light_workers; /* those with too few ticks share one ratio */
} calibration;

static bool visit_participant(void *context, const prof_record *record)
{
    calibration *all = context;
    int32_t pid;

    memcpy(&pid, record->key, sizeof(pid));
    prof_usage used = prof_participant_usage(record->ref, pid);
    if (used.cpu_ns < 0 || used.ticks_ns < 0) {
        return true;
    }
    clocks *own = prof_map_slot(&all->workers, &pid, sizeof(pid), NULL);
    if (own != NULL) {
        *own = (clocks){(double)used.cpu_ns, (double)used.ticks_ns};
    }
    /* Judged by the exact clock: choosing by the ticks would bias the ratio. */
    if (used.cpu_ns < PROF_ENOUGH_TICKS) {
        all->light_workers.exact += (double)used.cpu_ns;
        all->light_workers.ticks += (double)used.ticks_ns;
    }
    return own != NULL;
}

static double factor_of(const calibration *all, int32_t pid)
{
    uint32_t index = prof_map_find(&all->workers, &pid, sizeof(pid));
    if (index == PROF_NO_INDEX) {
        return 1;
    }
    const clocks *own = prof_map_value(&all->workers, index);
    const clocks *basis = own->exact >= PROF_ENOUGH_TICKS ? own : &all->light_workers;
    return prof_tick_correction(basis->exact, basis->ticks);
}

void prof_calibrate(prof_profile *profile, size_t first, const prof_capture *capture)
{
    calibration all = {.workers = PROF_MAP_OF(clocks)};

    if (capture->settings.event == PROF_EVENT_CPU &&
        prof_table_each(&capture->table, PROF_RECORD_PARTICIPANT, visit_participant, &all)) {
        for (size_t i = first; i < prof_profile_sample_count(profile); i++) {
            prof_sample *sample = prof_profile_sample(profile, i);
            double factor = factor_of(&all, sample->labels.pid);
            sample->amount.value = llround((double)sample->amount.value * factor);
            sample->base.value = llround((double)sample->base.value * factor);
        }
    }
    profile->scratch.failed |= all.workers.failed;
    prof_map_free(&all.workers);
}
