/* Writes samples, request counts and notes into a capture, which must be pinned. */
#ifndef PROF_CAPTURE_RECORD_H
#define PROF_CAPTURE_RECORD_H

#include <sys/types.h>

#include "capture/records.h"
#include "profiler.h"

typedef struct {
    const prof_frame *frames; /* leaf first; at least one */
    size_t depth;
    uint64_t label;
    pid_t thread; /* 0 if unknown */
    int64_t count;
    int64_t value;
    const prof_tags *tags; /* or NULL */
} prof_observation;

/*
 * Adds the amounts of `seen` to the counters of its stack and label. What does not fit is counted
 * as [lost]. Returns the record that was charged, or 0 if only the capture's count of losses was.
 */
prof_ref prof_record_sample(prof_capture *capture, const prof_observation *seen);

/* The same for what worker `pid` saw. */
prof_ref prof_record_sample_of(prof_capture *capture, const prof_observation *seen, pid_t pid);

/* Return the record that differs from `sample` only in `label`, or in `tags`; or else `sample`. */
prof_ref prof_record_with_label(prof_capture *capture, prof_ref sample, uint64_t label);
prof_ref prof_record_with_tags(prof_capture *capture, prof_ref sample, const prof_tags *tags,
                               int64_t weight);

/* Moves an amount from the record `from` to the record `to`. */
void prof_record_move(prof_ref from, prof_ref to, int64_t count, int64_t value);

/*
 * Records as prof_record_sample does, for event=heap, where frees are recorded too. The continuous
 * heap holds only allocations, summed over all workers and threads that ever were. It knows of no
 * frees: what is live comes from a snapshot, which only living workers answer.
 */
prof_ref prof_record_allocation(prof_capture *capture, const prof_observation *seen);

/* Records as freed a part of what prof_record_allocation charged to `sample`, which may be 0. */
void prof_record_free(prof_capture *capture, prof_ref sample, int64_t count, int64_t value);

/* Tells whether `capture` is the heap since start, which outlives workers and so keeps no pids. */
static inline bool prof_capture_is_continuous_heap(const prof_capture *capture)
{
    return capture->settings.kind == PROF_KIND_CONTINUOUS_HEAP;
}

/* Reads all but the amounts of `sample` into `seen`, which borrows `frames` and `tags`. */
bool prof_record_recall(prof_ref sample, prof_frame frames[PROF_MAX_DEPTH], prof_tags *tags,
                        prof_observation *seen);

/* Makes the script frames among `frames`, which are another capture's, refer to `capture`. */
void prof_record_adopt(prof_capture *capture, prof_frame *frames, size_t depth);

void prof_record_requests(prof_capture *capture, uint64_t label, int64_t count);

/* Adds a sentence for the profile's reader. Workers that add the same `text` are shown once. */
void prof_record_note(prof_capture *capture, const char *text);

/* Adds `bytes` to the note `text`, which is shown after the workers' sum, unless that is 0. */
void prof_record_note_bytes(prof_capture *capture, int64_t bytes, const char *text);

#endif
