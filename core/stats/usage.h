/* Reports a worker's PROF_STAT_USAGE stats, from getrusage and /proc. Signal-safe. */
#ifndef PROF_STATS_USAGE_H
#define PROF_STATS_USAGE_H

#include "sampling/engine.h"

/*
 * For a thread that does nothing but wait for the capture. It wakes every worker and then queues
 * behind them, which is no sign of starvation, so its wait is left out.
 */
void prof_usage_stats_leave_out_caller(prof_handle capture);

void prof_usage_stats_start(prof_session *session);
void prof_usage_stats_report(prof_session *session);

/* Reports once more. */
void prof_usage_stats_stop(prof_session *session);

#endif
