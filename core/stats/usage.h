/* Reports a worker's PROF_READING_ACCOUNT figures, from getrusage and /proc. Signal-safe. */
#ifndef PROF_STATS_USAGE_H
#define PROF_STATS_USAGE_H

#include "worker/sessions.h"

/*
 * For a thread that does nothing but wait for the capture. It wakes every worker and then queues
 * behind them, which is no sign of starvation, so its wait is left out.
 */
void prof_accounts_leave_out_caller(prof_handle capture);

void prof_accounts_start(prof_lane *lane);
void prof_accounts_report(prof_lane *lane);

/* Reports once more. */
void prof_accounts_stop(prof_lane *lane);

#endif
