/* Adds one profile to another. `from` is named, as a saved profile is, and may be freed after. */
#ifndef PROF_PROFILE_COMBINE_H
#define PROF_PROFILE_COMBINE_H

#include "base/error.h"
#include "profile/profile.h"

/*
 * Adds the samples and request counts of `from` to `profile`, without what a heap profile
 * allocated. Load captures first: the addresses that both have are then named afresh.
 */
bool prof_combine_samples(prof_profile *profile, const prof_profile *from, prof_error *error);

/* Bounds the sum in the same way, for the samples from `first` on, which a reader has added. */
bool prof_combine_count(prof_profile *profile, size_t first, prof_error *error);

/* Adds the workers, notes and processes of `from`, and takes its engine and software. */
void prof_combine_description(prof_profile *profile, const prof_profile *from);

/* Adds the samples and request counts as the base, times `scale`. The caller sets `base_id`. */
bool prof_combine_base(prof_profile *profile, const prof_profile *from, double scale,
                       prof_error *error);

/* Add a part of a saved profile unless it is there. It is named: no file is opened for it. */
uint32_t prof_profile_add_saved_object(prof_profile *profile, const prof_object_identity *identity,
                                       const char *path);
uint32_t prof_profile_add_saved_site(prof_profile *profile, const prof_site *site,
                                     const prof_function *function);

/* Makes one function of each script's function that is both recorded and saved. Name them first. */
void prof_profile_join_scripts(prof_profile *profile);

#endif
