/* Where every engine's samples end. The capture must be pinned. */
#ifndef PROF_CAPTURE_RECORD_H
#define PROF_CAPTURE_RECORD_H

#include <sys/types.h>

#include "capture/records.h"

typedef struct {
    const prof_frame *frames; /* leaf first; at least one */
    size_t depth;
    uint64_t label;
    pid_t thread; /* 0 if unknown */
    int64_t count;
    int64_t value;
} prof_observation;

/*
 * Adds to the counters of this stack and label. What does not fit is counted as [lost]. Returns the
 * record that was charged, or 0 if only the capture's own count of losses was.
 */
prof_ref prof_record_sample(prof_capture *capture, const prof_observation *seen);

/* The same with the calling thread's id and label, which a request may claim later. */
void prof_record_own_sample(prof_capture *capture, const prof_frame *frames, size_t depth,
                            int64_t count, int64_t value);

/* Moves an amount to the same stack under another label. Returns the record that now has it. */
prof_ref prof_record_relabel(prof_capture *capture, prof_ref sample, uint64_t label, int64_t count,
                             int64_t value);

void prof_record_request(prof_capture *capture, uint64_t label);

/* A sentence for the reader. Workers that say the same are shown once. */
void prof_record_note(prof_capture *capture, const char *text);

#endif
