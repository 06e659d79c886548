/* How far each worker has got with a capture. The capture must be pinned. */
#ifndef PROF_CAPTURE_PARTICIPANTS_H
#define PROF_CAPTURE_PARTICIPANTS_H

#include <sys/types.h>

#include "base/clock.h"
#include "capture/records.h"

/* Enters every living worker as expected, before the capture is published. */
void prof_participants_expect_all(prof_capture *capture);

/* This worker begins. Returns the CPU time that it has used since the capture did. */
int64_t prof_participant_begin(prof_capture *capture);

/* This worker's part ends in a final state, unless others have given up on it. */
void prof_participant_end(prof_capture *capture, prof_participant_state state);

/* True if no living worker is in a state before `state`. */
bool prof_participants_reached(const prof_capture *capture, prof_participant_state state);

/* Gives a final state to a worker that has not ended its part, and returns its state. */
prof_participant_state prof_participant_give_up(prof_ref participant, pid_t pid);

/* With less CPU time than this, the ratio of the two clocks is mostly chance. */
#define PROF_ENOUGH_TICKS (100 * PROF_MILLISECOND)

/* The kernel's own figures for a worker's part; each is -1 if unknown. */
typedef struct {
    int64_t cpu_ns;
    int64_t ticks_ns;   /* the same CPU time, as the tick charged it */
    int64_t rss_before; /* only for heap and alloc */
    int64_t rss_after;
} prof_usage;

/* Up to now, if the worker's part has not ended. */
prof_usage prof_participant_usage(prof_ref participant, pid_t pid);

/* What turns time by the tick into time by the scheduler: see profile/calibrate.h. */
double prof_tick_correction(double cpu_ns, double ticks_ns);

/* The same for all of a capture's workers together. */
double prof_participants_tick_correction(const prof_capture *capture);

#endif
