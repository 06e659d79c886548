/* A profile as a call tree of functions: the shape of a flame graph. */
#ifndef PROF_PROFILE_TREE_H
#define PROF_PROFILE_TREE_H

#include "profile/view.h"

/* Weights are in the view's unit. The `base` ones are zero unless the profile is a difference. */
typedef struct {
    uint32_t function; /* PROF_NO_INDEX for the root */
    uint32_t depth;    /* 0 for the root */
    int64_t self;
    int64_t total;
    int64_t base_self;
    int64_t base_total;
} prof_node;

typedef struct {
    prof_node *nodes; /* depth first from the root, and siblings in order of name */
    uint32_t count;
    prof_buffer storage;
} prof_tree;

/*
 * Builds the call tree of `profile`, with the groups, direction and weight of `view`. A group's
 * root frames (`location=/api/`) are added to the profile as markers. Free `tree` even if this
 * fails.
 *
 * It leaves out the nodes whose stacks weigh less than `min_share` (0 to 1) of the profile, both
 * before and after. Their weight stays in the parent's `total`, and does not become its `self`.
 */
bool prof_tree_build(prof_tree *tree, prof_profile *profile, const prof_view *view,
                     double min_share);

void prof_tree_free(prof_tree *tree);

#endif
