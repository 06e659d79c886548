/* Keeps the segments of the continuous CPU recording, and their totals, once they have ended. */
#ifndef PROF_CAPTURE_SEGMENTS_H
#define PROF_CAPTURE_SEGMENTS_H

#include "base/clock.h"
#include "capture/slots.h"

#define PROF_SEGMENT (10 * PROF_SECOND)
#define PROF_RECENT_WINDOW (1800 * PROF_SECOND)

/* The window, and the partial segments at both its ends. */
#define PROF_KEPT_SEGMENTS (PROF_RECENT_WINDOW / PROF_SEGMENT + 3)

/* Reloads that turn the recording off and on make short segments, which could fill the slots. */
#define PROF_MOST_SEGMENTS (PROF_KEPT_SEGMENTS + 30)

/* Returns the chunks of each segment if a whole window is to fit. Larger ones shorten the window.
 */
static inline uint32_t prof_segment_share(void)
{
    uint32_t share = prof_region.budget.segments / PROF_KEPT_SEGMENTS;
    return share > 2 ? share - 1 - share / 16 : 1;
}

/* Adds `segment`, which has settled and is pinned, to the totals of store/names.h, once. */
void prof_segment_add_to_totals(prof_capture *segment);

#endif
