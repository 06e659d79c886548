/*
 * How long preempted threads wait, from the kernel's switch records. Each thread has a ring, whose
 * mapping keeps its event alive, so no descriptor stays open. Signal-safe.
 */
#ifndef PROF_STATS_SWITCHES_H
#define PROF_STATS_SWITCHES_H

#include "sampling/engine.h"

void prof_switches_start(prof_session *session);
void prof_switches_stop(prof_session *session);

/* Looks for threads that came and went. */
void prof_switches_update(prof_session *session);

/* Empties the rings into the histogram. */
void prof_switches_drain(prof_session *session);

#endif
