/* The flags in stats/names.h, as the engines of /sched and /counters set and read them. */
#ifndef PROF_STATS_FLAGS_H
#define PROF_STATS_FLAGS_H

#include "base/error.h"
#include "sampling/engine.h"
#include "stats/names.h"
#include "store/workers.h"

/* An engine's `check` that refuses nothing: without perf events there is still much to say. */
static inline bool prof_stats_check(prof_settings *settings, prof_error *error)
{
    (void)error;
    settings->period = 1;
    settings->flags = (uint32_t)prof_self.pid;
    return true;
}

static inline bool prof_may_use_perf(const prof_session *session)
{
    return (session->settings.flags & PROF_MAY_USE_PERF) != 0;
}

static inline bool prof_reads_cgroup(const prof_session *session)
{
    return (session->settings.flags & PROF_CGROUP_READER) == (uint32_t)prof_self.pid;
}

#endif
