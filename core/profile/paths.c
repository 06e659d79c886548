#include "profile/paths.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

typedef struct {
    uint32_t functions[PROF_GROUP_END];
} root_frames;

static void name_roots(root_frames *roots, prof_profile *profile, const prof_view *view,
                       const prof_labels *labels)
{
    for (size_t i = 0; i < view->group_count; i++) {
        const char *name = prof_profile_printf(profile, "%s=%s", prof_group_names[view->groups[i]],
                                               prof_label_text(profile, labels, view->groups[i]));
        roots->functions[i] =
            prof_profile_add_function(profile, name, name, "", PROF_NAMED_BY_MARKER);
    }
}

static bool collect(prof_paths *paths, prof_profile *profile, const prof_view *view)
{
    prof_map known = PROF_MAP_OF(root_frames);

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        bool added;
        root_frames *roots = prof_map_slot(&known, &sample->labels, sizeof(sample->labels), &added);
        if (roots == NULL) {
            break;
        }
        if (added) {
            name_roots(roots, profile, view, &sample->labels);
        }
        prof_path *path = &paths->items[paths->count++];
        path->sites = sample->sites;
        path->length = sample->depth + paths->root_count;
        path->weight = prof_view_weigh(view, sample->amount);
        path->base_weight = prof_view_weigh(view, sample->base);
        memcpy(path->roots, roots->functions, sizeof(path->roots));
    }
    bool failed = known.failed || prof_profile_failed(profile);
    prof_map_free(&known);
    return !failed;
}

static int compare_functions(const void *left, const void *right, void *profile)
{
    const prof_function *a = prof_profile_function(profile, *(const uint32_t *)left);
    const prof_function *b = prof_profile_function(profile, *(const uint32_t *)right);
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : strcmp(a->object_name, b->object_name);
}

/* Names are compared once here, so that sorting the paths compares only integers. */
static bool rank_functions(prof_paths *paths, prof_profile *profile)
{
    uint32_t count = profile->functions.count;
    uint32_t *order = prof_alloc(count, sizeof(*order));

    paths->rank_of_function = prof_alloc(count, sizeof(uint32_t));
    paths->function_of_site = prof_alloc(profile->sites.count, sizeof(uint32_t));
    if (order == NULL || paths->rank_of_function == NULL || paths->function_of_site == NULL) {
        prof_free(order);
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
    }
    qsort_r(order, count, sizeof(*order), compare_functions, profile);
    for (uint32_t i = 0; i < count; i++) {
        paths->rank_of_function[order[i]] = i;
    }
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        paths->function_of_site[i] = prof_profile_site(profile, i)->function;
    }
    prof_free(order);
    return true;
}

static int compare_paths(const void *left, const void *right, void *context)
{
    const prof_paths *paths = context;
    const prof_path *a = left;
    const prof_path *b = right;
    uint32_t shared = a->length < b->length ? a->length : b->length;

    for (uint32_t depth = 0; depth < shared; depth++) {
        uint32_t in_a = prof_path_function(paths, a, depth);
        uint32_t in_b = prof_path_function(paths, b, depth);
        if (in_a != in_b) {
            return paths->rank_of_function[in_a] < paths->rank_of_function[in_b] ? -1 : 1;
        }
    }
    return (a->length > b->length) - (a->length < b->length);
}

static void merge_neighbours(prof_paths *paths)
{
    size_t kept = 0;

    for (size_t at = 0; at < paths->count;) {
        prof_path path = paths->items[at++];
        for (; at < paths->count && compare_paths(&path, &paths->items[at], paths) == 0; at++) {
            path.weight += paths->items[at].weight;
            path.base_weight += paths->items[at].base_weight;
        }
        if (path.weight != 0 || path.base_weight != 0) {
            paths->items[kept++] = path;
        }
    }
    paths->count = kept;
}

bool prof_paths_build(prof_paths *paths, prof_profile *profile, const prof_view *view)
{
    *paths = (prof_paths){
        .items = prof_alloc(prof_profile_sample_count(profile), sizeof(prof_path)),
        .root_count = (uint32_t)view->group_count,
        .reverse = view->reverse,
    };
    if (paths->items == NULL || !collect(paths, profile, view) || !rank_functions(paths, profile)) {
        return false;
    }
    qsort_r(paths->items, paths->count, sizeof(prof_path), compare_paths, paths);
    merge_neighbours(paths);
    return true;
}

void prof_paths_free(prof_paths *paths)
{
    prof_free(paths->items);
    prof_free(paths->function_of_site);
    prof_free(paths->rank_of_function);
    *paths = (prof_paths){0};
}
