/* libprofiler in this worker: whether it is safe here, and opening it. Not for signal handlers. */
#ifndef PROF_ENGINES_GPERFTOOLS_LIBRARY_H
#define PROF_ENGINES_GPERFTOOLS_LIBRARY_H

#include "base/error.h"

typedef struct {
    int (*start)(const char *path);
    void (*stop)(void);
} prof_libprofiler;

/* Whether it could run here without harm. This loads and changes nothing. */
bool prof_libprofiler_check(prof_error *error);

/* Checks, then loads it for good, which gives it SIGPROF. Call it in the thread to be sampled. */
bool prof_libprofiler_open(prof_libprofiler *library, prof_error *error);

/* False once other code has taken SIGPROF from the opened library. */
bool prof_libprofiler_has_signal(void);

#endif
