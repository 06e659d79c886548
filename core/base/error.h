/*
 * The one error convention: a function that can fail returns false, NULL or PROF_NO_INDEX. If a
 * person should hear why, it also fills a prof_error; without one, the cause is lack of memory.
 */
#ifndef PROF_BASE_ERROR_H
#define PROF_BASE_ERROR_H

#include "base/buffer.h"

/* The values are the HTTP statuses that report them. */
typedef enum {
    PROF_BAD_PARAMETER = 400,
    PROF_FORBIDDEN = 403,
    PROF_NOT_FOUND = 404,
    PROF_BAD_METHOD = 405,
    PROF_WRONG_STATE = 409,
    PROF_EVICTED = 410,
    PROF_BODY_TOO_LARGE = 413,
    PROF_TOO_MANY = 429,
    PROF_NOT_POSSIBLE = 501,
    PROF_NO_MEMORY = 503,
} prof_failure;

typedef struct {
    prof_failure failure;
    char message[512]; /* what happened */
    char hint[768];    /* what to do; may have several lines */
} prof_error;

/* These return false, so that a caller can return their result. prof_fail clears the hint. */
bool prof_fail(prof_error *error, prof_failure failure, const char *format, ...) PROF_PRINTF(3);
bool prof_hint(prof_error *error, const char *format, ...) PROF_PRINTF(2);
bool prof_fail_no_memory(prof_error *error);

#endif
