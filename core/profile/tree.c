#include "profile/tree.h"

#include <stdlib.h>

#include "profile/paths.h"

typedef struct {
    prof_tree *tree;
    prof_paths paths;
    int64_t min_weight;
    int64_t min_base_weight;
} builder;

/* Sorted paths that agree up to some depth. Sizes add magnitudes, so that nothing cancels out. */
typedef struct {
    size_t start;
    size_t end;
    int64_t size;
    int64_t base_size;
    prof_node node;
} branch;

/* The run of paths from `start` with the same function at `depth`; the root is depth 0. */
static branch find_branch(const prof_paths *paths, size_t start, size_t limit, uint32_t depth)
{
    branch found = {.start = start, .end = start};

    found.node = (prof_node){
        .function =
            depth > 0 ? prof_path_function(paths, &paths->items[start], depth - 1) : PROF_NO_INDEX,
        .depth = depth,
    };
    for (; found.end < limit; found.end++) {
        const prof_path *path = &paths->items[found.end];
        if (depth > 0 && prof_path_function(paths, path, depth - 1) != found.node.function) {
            break;
        }
        found.size += llabs(path->weight);
        found.base_size += llabs(path->base_weight);
        found.node.total += path->weight;
        found.node.base_total += path->base_weight;
    }
    /* The one path that ends here sorts before those that go on. */
    if (start < limit && paths->items[start].length == depth) {
        found.node.self = paths->items[start].weight;
        found.node.base_self = paths->items[start].base_weight;
        found.start++;
    }
    return found;
}

static bool is_wide_enough(const builder *build, const branch *candidate)
{
    return (candidate->size > 0 && candidate->size >= build->min_weight) ||
           (candidate->base_size > 0 && candidate->base_size >= build->min_base_weight);
}

/* Recurses once a frame, which PROF_MAX_DEPTH bounds. */
static bool add_branch(builder *build, const branch *parent)
{
    prof_tree *tree = build->tree;

    prof_buffer_append(&tree->storage, &parent->node, sizeof(parent->node));
    if (tree->storage.failed) {
        return false;
    }
    tree->nodes = PROF_ITEMS(&tree->storage, prof_node);
    tree->count++;
    for (size_t at = parent->start; at < parent->end;) {
        branch child = find_branch(&build->paths, at, parent->end, parent->node.depth + 1);
        at = child.end;
        if (is_wide_enough(build, &child) && !add_branch(build, &child)) {
            return false;
        }
    }
    return true;
}

bool prof_tree_build(prof_tree *tree, prof_profile *profile, const prof_view *view,
                     double min_share)
{
    builder build = {.tree = tree};

    *tree = (prof_tree){0};
    bool built = prof_paths_build(&build.paths, profile, view);
    if (built) {
        branch root = find_branch(&build.paths, 0, build.paths.count, 0);
        build.min_weight = (int64_t)((double)root.size * min_share);
        build.min_base_weight = (int64_t)((double)root.base_size * min_share);
        built = add_branch(&build, &root);
    }
    prof_paths_free(&build.paths);
    return built;
}

void prof_tree_free(prof_tree *tree)
{
    prof_buffer_free(&tree->storage);
    *tree = (prof_tree){0};
}
