#include "profile/margin.h"

#include <math.h>

/* Returns the weight of one sample on one side of a difference, before scaling. */
static double sample_weight(const prof_profile *profile, const prof_view *view, bool of_base)
{
    bool is_of_memory = prof_events[profile->event].unit == PROF_UNIT_BYTES;
    double period = fmax(1, (double)(of_base ? profile->base_period : profile->period));
    double count = 0;
    double value = 0;
    double most_objects = 1;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        prof_amount amount = of_base ? sample->base : sample->amount;

        if (amount.count > 0 && amount.value > 0) {
            count += (double)amount.count;
            value += (double)amount.value;
            most_objects = fmax(most_objects, period * (double)amount.count / (double)amount.value);
        }
    }
    if (view->by_count) {
        /* One sample of memory stands for many small objects. */
        return is_of_memory ? most_objects : 1;
    }
    /* The kernel's tick and long calls make samples heavier than was asked. */
    return count > 0 && !is_of_memory ? fmax(period, value / count) : period;
}

void prof_measure_noise(prof_profile *profile, const prof_view *view)
{
    if (profile->base_id != 0) {
        profile->noise = (prof_noise){sample_weight(profile, view, false),
                                      sample_weight(profile, view, true) * profile->base_scale};
    }
}

static prof_change compare(prof_noise noise, double after, double before)
{
    double a = fabs(after);
    double b = fabs(before);

    /*
     * The second term is the variance if nothing changed. It is the larger one when the side with
     * the heavier samples has the smaller total.
     */
    double variance = fmax(a * noise.after + b * noise.before, a * noise.before + b * noise.after);
    double margin = PROF_MARGIN_ERRORS * sqrt(variance);

    return (prof_change){after - before, margin, after != before && fabs(after - before) <= margin};
}

prof_change prof_compare(prof_noise noise, int64_t total, int64_t base)
{
    return compare(noise, (double)total, (double)base);
}

prof_change prof_compare_per_request(prof_noise noise, int64_t total, int64_t requests,
                                     int64_t base, int64_t base_requests)
{
    prof_noise each = {noise.after / (double)requests, noise.before / (double)base_requests};

    return compare(each, (double)total / (double)requests, (double)base / (double)base_requests);
}
