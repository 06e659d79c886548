/*
 * How much of a difference may be chance. Samples arrive at random, so an amount's variance is that
 * amount times the weight of one sample. web/common/format.js has the same formula.
 */
#ifndef PROF_PROFILE_MARGIN_H
#define PROF_PROFILE_MARGIN_H

#include "profile/view.h"

/* Three, because a profile has hundreds of rows, and each is a chance to be fooled. */
#define PROF_MARGIN_ERRORS 3

typedef struct {
    double amount; /* after minus before */
    double margin;
    bool is_chance; /* it is not zero, and within its margin */
} prof_change;

/* Sets the `noise` of a difference, in the unit of `view`. prof_view_filter does this first. */
void prof_measure_noise(prof_profile *profile, const prof_view *view);

/* Returns the change from the weight `base` to `total`. */
prof_change prof_compare(prof_noise noise, int64_t total, int64_t base);

/* The same for each request. Both counts must be above 0. */
prof_change prof_compare_per_request(prof_noise noise, int64_t total, int64_t requests,
                                     int64_t base, int64_t base_requests);

#endif
