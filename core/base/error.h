/*
 * The one error convention: a function that can fail returns false, NULL or PROF_NO_INDEX. If a
 * person should hear why, it also fills a prof_error; without one, the cause is lack of memory.
 */
#ifndef PROF_BASE_ERROR_H
#define PROF_BASE_ERROR_H

#include <stdint.h>

#include "base/buffer.h"

typedef enum {
    PROF_BAD_PARAMETER,
    PROF_FORBIDDEN,
    PROF_NOT_FOUND,
    PROF_BAD_METHOD,
    PROF_WRONG_STATE, /* it would work at another time, or with other directives */
    PROF_EVICTED,
    PROF_BODY_TOO_LARGE,
    PROF_TOO_MANY,
    PROF_NOT_POSSIBLE, /* on this host */
    PROF_NO_MEMORY,
    PROF_DAMAGED, /* the shared region holds garbage */
} prof_cause;

/* In a hint, stands for the profiler's URL, which only a request knows: PROF_URL "/status". */
#define PROF_URL "{profiler}"

typedef struct {
    prof_cause cause;
    int64_t retry_seconds; /* when it is worth trying again; 0 if unknown */
    char message[512];     /* what happened */
    char hint[768];        /* what to do; may have several lines */
} prof_error;

/*
 * These fill `error` and return false, so that a caller can return their result. Call prof_fail
 * first: it clears the other fields.
 */
bool prof_fail(prof_error *error, prof_cause cause, const char *format, ...) PROF_PRINTF(3);
bool prof_hint(prof_error *error, const char *format, ...) PROF_PRINTF(2);
bool prof_fail_no_memory(prof_error *error);
bool prof_fail_damaged(prof_error *error);

#endif
