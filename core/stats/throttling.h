/* Reports PROF_STAT_THROTTLING, for the most throttled limit above this process. Signal-safe. */
#ifndef PROF_STATS_THROTTLING_H
#define PROF_STATS_THROTTLING_H

#include "sampling/engine.h"

void prof_throttling_start(const prof_session *session);
void prof_throttling_report(const prof_session *session);

#endif
