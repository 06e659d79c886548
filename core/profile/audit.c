#include "profile/audit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "host/host.h"

#define TOLERATED_SHARE 0.1
#define TOLERATED_DEVIATIONS 4
#define LONGEST_TICK (10 * PROF_MILLISECOND)

static bool is_under_marker(const prof_profile *profile, const prof_sample *sample,
                            prof_frame marker)
{
    const prof_site *leaf = prof_profile_site(profile, sample->sites[0]);
    return leaf->object == PROF_NO_INDEX &&
           strcmp(prof_profile_function(profile, leaf->function)->name, prof_marker_name(marker)) ==
               0;
}

static double share_under(const prof_profile *profile, prof_frame marker)
{
    double total = 0;
    double marked = 0;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        total += (double)sample->amount.value;
        marked += is_under_marker(profile, sample, marker) ? (double)sample->amount.value : 0;
    }
    return marked > 0 ? marked / total : 0;
}

static void audit_lost(prof_profile *profile)
{
    double lost = share_under(profile, PROF_FRAME_LOST);

    if (lost > 0) {
        prof_profile_note(profile,
                          "%.1f%% is [lost]: its stacks did not fit. Raise %s, or capture less.",
                          100 * lost, prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

static void audit_unsampled(prof_profile *profile)
{
    double unsampled = share_under(profile, PROF_FRAME_UNSAMPLED);

    if (unsampled >= TOLERATED_SHARE / 2 && prof_events[profile->event].unit == PROF_UNIT_COUNT) {
        prof_profile_note(profile,
                          "%.1f%% is [unsampled]: what each thread counted after its last sample, "
                          "or while it blocked signals. A smaller interval leaves less.",
                          100 * unsampled);
    } else if (unsampled >= TOLERATED_SHARE / 2 && profile->event == PROF_EVENT_LATENCY) {
        prof_profile_note(profile,
                          "%.1f%% is [unsampled]: requests that were counted, but too few or too "
                          "short to be seen in flight. Try more seconds or a higher hz.",
                          100 * unsampled);
    } else if (unsampled >= TOLERATED_SHARE / 2) {
        prof_profile_note(profile,
                          "%.1f%% is [unsampled]: CPU used by threads that block signals, or "
                          "before a worker noticed the capture.",
                          100 * unsampled);
    }
}

static bool has_lost_name(const prof_labels *labels)
{
    const char *lost = prof_marker_name(PROF_FRAME_LOST);
    return strcmp(labels->server, lost) == 0 || strcmp(labels->location, lost) == 0;
}

static void audit_names(prof_profile *profile)
{
    int64_t requests = 0;
    int64_t samples = 0;

    for (uint32_t i = 0; i < profile->requests.count; i++) {
        const prof_requests *each = prof_map_value(&profile->requests, i);
        requests += has_lost_name(&each->labels) ? each->count : 0;
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        samples += has_lost_name(&sample->labels) ? sample->amount.count : 0;
    }
    if (requests > 0 || samples > 0) {
        prof_profile_note(profile,
                          "%" PRId64 " requests and %" PRId64 " samples are under [lost]: their "
                          "locations did not fit. Raise %s.",
                          requests, samples, prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}

bool prof_awaits_delivery(const prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        bool is_well =
            workers[i].state == PROF_WORKER_COMPLETE || workers[i].state == PROF_WORKER_JOINED;
        if (profile->running && is_well && !workers[i].delivered) {
            return true;
        }
    }
    return false;
}

static void audit_workers(prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    size_t unresponsive = 0;
    size_t died = 0;
    size_t unprofiled = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        unresponsive += workers[i].state == PROF_WORKER_UNRESPONSIVE;
        unprofiled += workers[i].state == PROF_WORKER_UNPROFILED;
        died += workers[i].state == PROF_WORKER_EXITED && !workers[i].delivered;
    }
    if (prof_awaits_delivery(profile)) {
        prof_profile_note(profile,
                          "Engine %s delivers its samples when the capture stops: stop it, or wait "
                          "for its end.",
                          profile->engine);
    }
    if (unresponsive > 0) {
        prof_profile_note(profile,
                          "%zu worker%s did not answer (frozen, or blocked in a call): anything "
                          "recorded is included, but may be incomplete.",
                          unresponsive, unresponsive == 1 ? "" : "s");
    }
    if (unprofiled > 0) {
        prof_profile_note(profile,
                          "%zu of %zu workers had no slot in shared memory: their work is missing. "
                          "Raise %s and restart.",
                          unprofiled, PROF_ITEM_COUNT(&profile->workers, prof_worker),
                          prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
    if (died > 0) {
        prof_profile_note(profile, "%zu worker%s died before delivering: that part is missing.",
                          died, died == 1 ? "" : "s");
    }
}

/* Sampling rests on how the kernel charges its ticks, which differs between kernels. */
static void audit_cpu_total(prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    prof_map counted = {0};
    double kernel = 0;
    double sampled = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        if (workers[i].delivered && workers[i].kernel_cpu_ns >= 0) {
            prof_map_put(&counted, &workers[i].pid, sizeof(workers[i].pid), NULL);
            kernel += (double)workers[i].kernel_cpu_ns;
        }
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        if (prof_map_find(&counted, &sample->labels.pid, sizeof(int32_t)) != PROF_NO_INDEX) {
            sampled += (double)sample->amount.value;
        }
    }
    double period = fmax((double)profile->period, (double)LONGEST_TICK);
    double chance = TOLERATED_DEVIATIONS * (sqrt(kernel * period) + period);
    if (!counted.failed && fabs(sampled - kernel) > fmax(TOLERATED_SHARE * kernel, chance)) {
        prof_profile_note(profile,
                          "The samples add up to %.2f s of CPU but the kernel counted %.2f s: "
                          "treat the totals with care.",
                          sampled / PROF_SECOND, kernel / PROF_SECOND);
    }
    profile->scratch.failed |= counted.failed;
    prof_map_free(&counted);
}

size_t prof_audit(prof_profile *profile)
{
    if (profile->is_audited) {
        return 0;
    }
    profile->is_audited = true;
    audit_workers(profile);
    audit_lost(profile);
    audit_names(profile);
    size_t on_missing_data = PROF_ITEM_COUNT(&profile->notes, const char *);

    audit_unsampled(profile);
    prof_explain_growth(profile);
    if (profile->event == PROF_EVENT_CPU) {
        audit_cpu_total(profile);
    }
    return on_missing_data;
}
