/* Checks that libprofiler is safe in this worker, and loads it. Not for signal handlers. */
#ifndef PROF_ENGINES_GPERFTOOLS_LIBRARY_H
#define PROF_ENGINES_GPERFTOOLS_LIBRARY_H

#include "base/error.h"

typedef struct {
    int (*start)(const char *path);
    void (*stop)(void);
} prof_libprofiler;

/* Tells whether libprofiler could run here without harm. Loads and changes nothing. */
bool prof_libprofiler_check(prof_error *error);

/*
 * Checks, then loads libprofiler for good, which gives it SIGPROF. Call it in the sampled thread.
 */
bool prof_libprofiler_open(prof_libprofiler *library, prof_error *error);

/* Tells whether the opened libprofiler still handles SIGPROF. */
bool prof_libprofiler_has_signal(void);

#endif
