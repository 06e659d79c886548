/* From the shared region into the profile model. Captures must be pinned. */
#ifndef PROF_PROFILE_LOAD_H
#define PROF_PROFILE_LOAD_H

#include "base/error.h"
#include "profile/profile.h"
#include "store/layout.h"

/* Copies the id, event, times, workers and notes of `capture` into `profile`. */
bool prof_load_description(prof_profile *profile, prof_capture *capture, prof_error *error);

/* Fills `profile->listing` from `capture`. It allocates nothing. */
bool prof_load_listing(prof_profile *profile, const prof_capture *capture, prof_error *error);

void prof_sort_workers(prof_profile *profile);

/* Adds a capture's samples and request counts. */
bool prof_load_samples(prof_profile *profile, prof_capture *capture, prof_error *error);

/*
 * Adds what a heap capture allocated, freed or not, as samples that have only `allocated`, and sets
 * `has_allocated` if the engine recorded any. For a snapshot that is everything since start, which
 * never falls. Does nothing for other events.
 */
bool prof_load_allocated(prof_profile *profile, prof_capture *capture, prof_error *error);

/* Adds samples and request counts as the base of a difference, multiplied by `scale`. */
bool prof_load_base(prof_profile *profile, prof_capture *capture, double scale, prof_error *error);

/* Adds the roles, such as `[module: role]`, of functions in the objects loaded so far. */
bool prof_load_roles(prof_profile *profile, prof_error *error);

/* Returns a read's result: out of memory, else a damaged region unless it `succeeded`. */
bool prof_load_result(const prof_profile *profile, bool succeeded, prof_error *error);

/*
 * Corrects the samples from index `first` on, which came from this pinned capture.
 * CPU samples are timed by the kernel's tick, which overcharges some tasks and undercharges others
 * when they compete for a core. The scheduler's own clock is exact, so the ratio of the two clocks
 * over the capture corrects the samples. It does not depend on them: a thread that was missed
 * still shows as a gap to the kernel's count.
 */
void prof_calibrate(prof_profile *profile, size_t first, const prof_capture *capture);

#endif
