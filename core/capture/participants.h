/* Tracks each worker's progress in a capture, which must be pinned. */
#ifndef PROF_CAPTURE_PARTICIPANTS_H
#define PROF_CAPTURE_PARTICIPANTS_H

#include <sys/types.h>

#include "base/clock.h"
#include "capture/records.h"

/*
 * Adds worker `pid` with the final `state`, and without the kernel's counts. If it is listed
 * already, it gets the graver of the two states.
 */
void prof_participant_add(prof_capture *capture, pid_t pid, prof_participant_state state);

/* Enters every worker that is to take part as expected. Call it before `capture` is published. */
void prof_participants_expect_all(prof_capture *capture);

/* Marks this worker as recording. Returns the CPU time that it has used since `capture` began. */
int64_t prof_participant_begin(prof_capture *capture);

/* Gives this worker the final `state`, unless it has a final state already. */
void prof_participant_end(prof_capture *capture, prof_participant_state state);

/* Finishes this worker's part long after `capture` stopped, when its usage is no longer known. */
void prof_participant_end_late(prof_capture *capture);

/* Tells whether every living participant has reached `state`. */
bool prof_participants_reached(const prof_capture *capture, prof_participant_state state);

/* Marks worker `pid` as silent or dead, unless it has a final state. Returns its state. */
prof_participant_state prof_participant_give_up(prof_ref participant, pid_t pid);

/* With less CPU time than this, the ratio of the tick's clock to the scheduler's is mostly chance.
 */
#define PROF_ENOUGH_TICKS (100 * PROF_MILLISECOND)

/* The kernel's own counts for a worker's part; each is -1 if unknown. */
typedef struct {
    int64_t cpu_ns;
    int64_t ticks_ns;   /* the same CPU time, as the tick charged it */
    int64_t rss_before; /* only for heap and alloc */
    int64_t rss_after;
} prof_usage;

/* Returns what worker `pid` used during its part, or so far if that has not ended. */
prof_usage prof_participant_usage(prof_ref participant, pid_t pid);

/* Returns the factor from CPU time by the tick to that by the scheduler (prof_calibrate). */
double prof_tick_correction(double cpu_ns, double ticks_ns);

/* The same for all of a capture's workers together. */
double prof_participants_tick_correction(const prof_capture *capture);

#endif
