/* Who waits for what, in a profile of waits. There the leaf of every stack is only its kind. */
#ifndef PROF_PROFILE_WAITERS_H
#define PROF_PROFILE_WAITERS_H

#include "profile/view.h"

/* The strings are the profile's. No padding: it is used as a key. */
typedef struct {
    const char *function; /* the innermost outside libc and APR; NULL if there is no stack */
    const char *call;     /* what it called in those; NULL if that has no name */
    const char *kind;
} prof_waiter;

typedef struct {
    prof_waiter waiter;
    int64_t total; /* in the view's unit */
    int64_t base_total;
} prof_waiter_total;

/* Tells whether `function` is in libc or APR, which say nothing about who chose to call them. */
bool prof_function_is_wrapper(const prof_function *function);

prof_waiter prof_waiter_of(const prof_profile *profile, const prof_sample *sample);

/* Sums the waits into `rows` of prof_waiter_total, largest first; in a difference, if changed. */
bool prof_waiters_sum(prof_buffer *rows, const prof_profile *profile, const prof_view *view);

#endif
