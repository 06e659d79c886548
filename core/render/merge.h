/* The samples to write, in formats that list stacks of addresses. */
#ifndef PROF_RENDER_MERGE_H
#define PROF_RENDER_MERGE_H

#include "profile/view.h"

/*
 * A map of prof_sample, with one for each stack and each value of the labels that `labelled` groups
 * by. A difference becomes after minus before, as `pprof -base` would leave it.
 */
prof_map prof_merge_samples(const prof_profile *profile, const prof_view *labelled);

/*
 * Leaves at most `most` (at least 1) of these, with the same totals. The heaviest stay whole, the
 * next keep their leaf and labels under PROF_FOLDED, and the rest become that frame alone. Returns
 * how many stacks were folded.
 */
size_t prof_fold_samples(prof_profile *profile, prof_map *merged, size_t most);

static inline bool prof_sample_is_empty(const prof_sample *sample)
{
    return (sample->amount.count | sample->amount.value | sample->allocated.count |
            sample->allocated.value) == 0;
}

#endif
