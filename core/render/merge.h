/* The samples to write, in formats that list stacks of addresses. */
#ifndef PROF_RENDER_MERGE_H
#define PROF_RENDER_MERGE_H

#include "profile/view.h"

/*
 * Merges the samples that share a stack and the labels that `labelled` groups by, into a map of
 * prof_sample.
 */
prof_map prof_merge_samples(const prof_profile *profile, const prof_view *labelled);

/* The same, but samples of event=latency also stay apart by their requests' duration. */
prof_map prof_merge_samples_by_duration(const prof_profile *profile, const prof_view *labelled);

/*
 * Reduces `merged` to `most` samples (at least 1) with the same totals. The heaviest stay whole,
 * the next keep their leaf and labels under PROF_FOLDED, and the rest become that frame alone.
 * Up to `spare` samples more are that frame with their labels, in the second half without
 * the activity. Returns how many were folded.
 */
size_t prof_fold_samples(prof_profile *profile, prof_map *merged, size_t most, size_t spare);

/*
 * Reduces `merged` to `most` distinct sets of labels (at least 1). The lightest keep their stacks,
 * under the label PROF_FOLDED. Returns how many sets were folded.
 */
size_t prof_fold_labels(prof_profile *profile, prof_map *merged, size_t most);

static inline bool prof_sample_is_empty(const prof_sample *sample)
{
    return sample->amount.count == sample->base.count &&
           sample->amount.value == sample->base.value &&
           (sample->allocated.count | sample->allocated.value) == 0;
}

/* Makes the rarest tags in `merged` PROF_FOLDED_TAG, until at most `most` samples are left. */
void prof_fold_tags(prof_profile *profile, prof_map *merged, size_t most);

#endif
