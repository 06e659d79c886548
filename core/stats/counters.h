/* What the route needs of the engine behind /counters. */
#ifndef PROF_STATS_COUNTERS_H
#define PROF_STATS_COUNTERS_H

#include "base/error.h"

/* Whether this worker may count its whole cgroup; if not, why, and how to allow it. */
bool prof_counters_check_cgroup(prof_error *error);

#endif
