/*
 * An nginx worker that is in a blocking call cannot join a capture, so the others report it. An
 * idle worker wakes at once: one that is still asleep after a while is not waiting for work.
 */
#ifndef PROF_ENGINES_WAIT_STUCK_H
#define PROF_ENGINES_WAIT_STUCK_H

#include <sys/types.h>

#include "store/table.h"

#define PROF_MAX_STUCK_WORKERS 256

/* One sampler's list. Zero it. */
typedef struct {
    bool is_listed;
    size_t count;
    struct {
        pid_t pid;
        prof_ref participant;
    } workers[PROF_MAX_STUCK_WORKERS];
} prof_stuck_workers;

/* Many workers may do this at once. The capture must be pinned. False once all have joined. */
bool prof_stuck_sample(prof_stuck_workers *stuck, prof_capture *capture, bool only_locks);

#endif
