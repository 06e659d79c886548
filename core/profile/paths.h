/*
 * A profile's distinct stacks as a view arranges them: functions from the root outwards, after the
 * groups' root frames, and in order of name. Valid while the profile's samples stay as they are.
 */
#ifndef PROF_PROFILE_PATHS_H
#define PROF_PROFILE_PATHS_H

#include "profile/view.h"

/* Weights are in the view's unit, and never both zero. */
typedef struct {
    const uint32_t *sites;
    uint32_t length;                 /* root frames included */
    uint32_t roots[PROF_MAX_GROUPS]; /* functions */
    uint32_t sample;                 /* the index of one that has this path */
    int64_t weight;
    int64_t base_weight;
} prof_path;

typedef struct {
    prof_path *items;
    size_t count;
    uint32_t root_count;
    bool reverse;
    uint32_t *function_of_site;
    uint32_t *rank_of_function;
} prof_paths;

/* Builds `paths`, adding the groups' root frames to `profile`. Free `paths` even if this fails. */
bool prof_paths_build(prof_paths *paths, prof_profile *profile, const prof_view *view);

/* Builds `paths` likewise, but keeps samples with equal paths apart. */
bool prof_paths_build_unmerged(prof_paths *paths, prof_profile *profile, const prof_view *view);

void prof_paths_free(prof_paths *paths);

static inline uint32_t prof_path_function(const prof_paths *paths, const prof_path *path,
                                          uint32_t depth)
{
    if (depth < paths->root_count) {
        return path->roots[depth];
    }
    uint32_t at = paths->reverse ? depth - paths->root_count : path->length - 1 - depth;
    return paths->function_of_site[path->sites[at]];
}

/* Returns how many frames, from the root, paths `a` and `b` have in common. */
uint32_t prof_paths_shared(const prof_paths *paths, const prof_path *a, const prof_path *b);

#endif
