#include "profile/paths.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"

typedef struct {
    uint32_t functions[PROF_MAX_GROUPS];
} root_frames;

static void name_roots(root_frames *roots, prof_profile *profile, const prof_view *view,
                       const prof_labels *labels)
{
    for (size_t i = 0; i < view->group_count; i++) {
        const char *name =
            prof_profile_printf(profile, "%s=%s", prof_group_name(view, view->groups[i]),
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
        int64_t weight = prof_view_weigh(view, sample->amount);
        int64_t base_weight = prof_view_weigh(view, sample->base);
        if (weight == 0 && base_weight == 0) {
            continue;
        }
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
        path->sample = (uint32_t)i;
        path->weight = weight;
        path->base_weight = base_weight;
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

/* Paths that agree before `depth`. */
typedef struct {
    prof_path *items;
    size_t count;
    uint32_t depth;
} run;

/* 0 for a path that has ended, which sorts first. */
static uint32_t rank_at(const prof_paths *paths, const prof_path *path, uint32_t depth)
{
    return depth < path->length
               ? paths->rank_of_function[prof_path_function(paths, path, depth)] + 1
               : 0;
}

static void swap(prof_path *a, prof_path *b)
{
    prof_path held = *a;
    *a = *b;
    *b = held;
}

/* By their next frame: the paths that come before one of them, with it, and after it. */
static void partition(const prof_paths *paths, run whole, run parts[3])
{
    size_t any = prof_hash_word(whole.depth, whole.count) % whole.count;
    uint32_t pivot = rank_at(paths, &whole.items[any], whole.depth);
    size_t before = 0;
    size_t after = whole.count;

    for (size_t at = 0; at < after;) {
        uint32_t rank = rank_at(paths, &whole.items[at], whole.depth);
        if (rank < pivot) {
            swap(&whole.items[before++], &whole.items[at++]);
        } else if (rank > pivot) {
            swap(&whole.items[at], &whole.items[--after]);
        } else {
            at++;
        }
    }
    parts[0] = (run){whole.items, before, whole.depth};
    parts[1] = (run){whole.items + before, pivot != 0 ? after - before : 0, whole.depth + 1};
    parts[2] = (run){whole.items + after, whole.count - after, whole.depth};
}

/*
 * A frame at a time, since whole paths would have their long common start compared again and again.
 * It recurses only into parts of at most half the size.
 */
static void sort(const prof_paths *paths, run whole)
{
    while (whole.count > 1) {
        run parts[3];
        size_t largest = 0;

        partition(paths, whole, parts);
        for (size_t i = 1; i < PROF_COUNT_OF(parts); i++) {
            largest = parts[i].count > parts[largest].count ? i : largest;
        }
        for (size_t i = 0; i < PROF_COUNT_OF(parts); i++) {
            if (i != largest) {
                sort(paths, parts[i]);
            }
        }
        whole = parts[largest];
    }
}

uint32_t prof_paths_shared(const prof_paths *paths, const prof_path *a, const prof_path *b)
{
    uint32_t depth = 0;

    while (depth < a->length && depth < b->length &&
           prof_path_function(paths, a, depth) == prof_path_function(paths, b, depth)) {
        depth++;
    }
    return depth;
}

static bool are_equal(const prof_paths *paths, const prof_path *a, const prof_path *b)
{
    return a->length == b->length && prof_paths_shared(paths, a, b) == a->length;
}

static void merge_neighbours(prof_paths *paths)
{
    size_t kept = 0;

    for (size_t at = 0; at < paths->count;) {
        prof_path path = paths->items[at++];
        for (; at < paths->count && are_equal(paths, &path, &paths->items[at]); at++) {
            path.weight += paths->items[at].weight;
            path.base_weight += paths->items[at].base_weight;
        }
        if (path.weight != 0 || path.base_weight != 0) {
            paths->items[kept++] = path;
        }
    }
    paths->count = kept;
}

bool prof_paths_build_unmerged(prof_paths *paths, prof_profile *profile, const prof_view *view)
{
    *paths = (prof_paths){
        .items = prof_alloc(prof_profile_sample_count(profile), sizeof(prof_path)),
        .root_count = (uint32_t)view->group_count,
        .reverse = view->reverse,
    };
    if (paths->items == NULL || !collect(paths, profile, view) || !rank_functions(paths, profile)) {
        return false;
    }
    sort(paths, (run){paths->items, paths->count, 0});
    return true;
}

bool prof_paths_build(prof_paths *paths, prof_profile *profile, const prof_view *view)
{
    if (!prof_paths_build_unmerged(paths, profile, view)) {
        return false;
    }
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
