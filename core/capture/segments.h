/* Keeps the segments of the continuous CPU recording, and their totals, once they have ended. */
#ifndef PROF_CAPTURE_SEGMENTS_H
#define PROF_CAPTURE_SEGMENTS_H

#include "base/clock.h"
#include "capture/slots.h"

#define PROF_SEGMENT (10 * PROF_SECOND)
#define PROF_RECENT_WINDOW (1800 * PROF_SECOND)

/* PROF_RECORD_TOTAL, in the dictionary: the key is a label. These only ever grow. */
enum {
    PROF_TOTAL_CPU,
    PROF_TOTAL_REQUESTS,
    PROF_TOTAL_VALUES,
};

/* Returns the chunks that one segment may take, so that a whole window of them fits. */
uint32_t prof_segment_quota(void);

/* Adds finished segments to the totals, and drops those that are too old or too many. */
void prof_segments_tidy(void);

#endif
