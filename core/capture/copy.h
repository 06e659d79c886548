/* Sums segments into a capture of their own, which outlives them. */
#ifndef PROF_CAPTURE_COPY_H
#define PROF_CAPTURE_COPY_H

#include <sys/types.h>

#include "capture/slots.h"

/*
 * Adds the samples, workers and length of `segment` to the stopped capture `into`: those of worker
 * `pid`, which has exited if `has_exited`, or with 0 all of them and their requests. Pin both.
 */
void prof_segment_copy(prof_capture *into, prof_capture *segment, pid_t pid, bool has_exited);

/* Returns the CPU time in the pinned `segment`. */
int64_t prof_segment_cpu(const prof_capture *segment);

#endif
