#include "render/merge.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "profile/tags.h"
#include "render/address.h"

/* A value of a label that has this share of a profile is kept, even if stacks must be folded. */
#define SHARE_ALWAYS_KEPT 0.01

typedef struct {
    const uint32_t *sites; /* equal stacks have equal pointers */
    uint32_t depth;
    uint32_t duration_class;
    prof_labels labels;
} sample_key;

typedef struct {
    double share;
    const prof_sample *sample;
} ranked_sample;

static sample_key key_of(const prof_sample *sample)
{
    return (sample_key){sample->sites, sample->depth, sample->duration_class, sample->labels};
}

static void add(prof_map *merged, const sample_key *key, const prof_sample *sample)
{
    prof_sample *sum = prof_map_slot(merged, key, sizeof(*key), NULL);

    if (sum != NULL) {
        sum->sites = key->sites;
        sum->depth = key->depth;
        sum->duration_class = key->duration_class;
        sum->labels = key->labels;
        sum->amount.count += sample->amount.count;
        sum->amount.value += sample->amount.value;
        sum->base.count += sample->base.count;
        sum->base.value += sample->base.value;
        sum->allocated.count += sample->allocated.count;
        sum->allocated.value += sample->allocated.value;
    }
}

static prof_map merge(const prof_profile *profile, const prof_view *labelled, bool by_duration)
{
    prof_map merged = PROF_MAP_OF(prof_sample);

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        sample_key key = key_of(sample);

        key.labels = prof_labels_keep(&sample->labels, labelled);
        key.duration_class = by_duration ? key.duration_class : 0;
        add(&merged, &key, sample);
    }
    return merged;
}

prof_map prof_merge_samples(const prof_profile *profile, const prof_view *labelled)
{
    return merge(profile, labelled, false);
}

prof_map prof_merge_samples_by_duration(const prof_profile *profile, const prof_view *labelled)
{
    return merge(profile, labelled, true);
}

static int heaviest_first(const void *left, const void *right)
{
    const ranked_sample *a = left;
    const ranked_sample *b = right;

    if (a->share != b->share) {
        return a->share > b->share ? -1 : 1;
    }
    return (a->sample > b->sample) - (a->sample < b->sample);
}

/* A small leak matters as much as a large churn, so each is weighed against its own total. */
static ranked_sample *rank(const prof_map *merged)
{
    ranked_sample *ranked = prof_alloc(merged->count, sizeof(*ranked));
    double total = 1;
    double allocated = 1;

    if (ranked == NULL) {
        return NULL;
    }
    for (uint32_t i = 0; i < merged->count; i++) {
        ranked[i].sample = prof_map_value(merged, i);
        total += fabs((double)ranked[i].sample->amount.value);
        allocated += (double)ranked[i].sample->allocated.value;
    }
    for (uint32_t i = 0; i < merged->count; i++) {
        ranked[i].share = fabs((double)ranked[i].sample->amount.value) / total +
                          (double)ranked[i].sample->allocated.value / allocated;
    }
    qsort(ranked, merged->count, sizeof(*ranked), heaviest_first);
    return ranked;
}

/* A key with the profile's own copy of the stack, which is NULL when out of memory. */
static sample_key new_key(prof_profile *profile, const uint32_t *sites, size_t depth,
                          prof_labels labels)
{
    uint32_t stack = prof_map_put(&profile->stacks, sites, depth * sizeof(*sites), NULL);
    return (sample_key){stack != PROF_NO_INDEX ? prof_map_key(&profile->stacks, stack) : NULL,
                        (uint32_t)depth, 0, labels};
}

static void fold(prof_profile *profile, prof_map *kept, const prof_sample *sample, size_t most,
                 size_t spare)
{
    const char *label = prof_profile_text(profile, PROF_FOLDED);
    uint32_t sites[] = {sample->sites[0], prof_profile_add_marker_site(profile, PROF_FOLDED)};
    sample_key key = new_key(profile, sites, 2, sample->labels);

    if (kept->count + 1 >= most && prof_map_find(kept, &key, sizeof(key)) == PROF_NO_INDEX) {
        key = new_key(profile, sites + 1, 1, sample->labels);
    }
    if (spare > 0 && kept->count + 1 >= most + spare / 2 &&
        prof_map_find(kept, &key, sizeof(key)) == PROF_NO_INDEX) {
        key.labels.activity = PROF_ACTIVITY_OTHER;
    }
    if (kept->count + 1 >= most + spare &&
        prof_map_find(kept, &key, sizeof(key)) == PROF_NO_INDEX) {
        key = new_key(profile, sites + 1, 1, (prof_labels){.server = label, .location = label});
    }
    add(kept, &key, sample);
}

/* Returns the share of each prof_tag_pair in `merged`, as a map of doubles. */
static prof_map shares_of_tags(prof_profile *profile, const prof_map *merged)
{
    prof_map shares = PROF_MAP_OF(double);
    ranked_sample *ranked = rank(merged);

    for (uint32_t i = 0; ranked != NULL && i < merged->count; i++) {
        const char *tags = ranked[i].sample->labels.tags;
        double *share;

        for (prof_tag_pair tag;
             prof_tags_next(profile, &tags, &tag) &&
             (share = prof_map_slot(&shares, &tag, sizeof(tag), NULL)) != NULL;) {
            *share += ranked[i].share;
        }
    }
    shares.failed |= ranked == NULL;
    prof_free(ranked);
    return shares;
}

static const char *without_rare(prof_profile *profile, const char *tags, const prof_map *shares,
                                double least)
{
    const char *kept = NULL;

    for (prof_tag_pair tag; prof_tags_next(profile, &tags, &tag);) {
        uint32_t index = prof_map_find(shares, &tag, sizeof(tag));
        bool is_rare = index == PROF_NO_INDEX || *(double *)prof_map_value(shares, index) < least;

        kept = prof_tags_add(profile, kept, tag.name, is_rare ? PROF_FOLDED_TAG : tag.value);
    }
    return kept;
}

void prof_fold_tags(prof_profile *profile, prof_map *merged, size_t most)
{
    if (merged->count <= most || merged->failed) {
        return;
    }
    prof_map shares = shares_of_tags(profile, merged);
    double least = 0;

    while (shares.count > 0 && merged->count > most && least < SHARE_ALWAYS_KEPT) {
        prof_map kept = PROF_MAP_OF(prof_sample);

        least = fmin(fmax(4 * least, 1 / (double)most), SHARE_ALWAYS_KEPT);
        for (uint32_t i = 0; i < merged->count; i++) {
            const prof_sample *sample = prof_map_value(merged, i);
            sample_key key = key_of(sample);

            key.labels.tags = without_rare(profile, key.labels.tags, &shares, least);
            add(&kept, &key, sample);
        }
        kept.failed |= merged->failed;
        prof_map_free(merged);
        *merged = kept;
    }
    merged->failed |= shares.failed;
    prof_map_free(&shares);
}

size_t prof_fold_samples(prof_profile *profile, prof_map *merged, size_t most, size_t spare)
{
    if (merged->count <= most || merged->failed) {
        return 0;
    }
    ranked_sample *ranked = rank(merged);
    prof_map kept = PROF_MAP_OF(prof_sample);
    size_t whole = most * 3 / 4;
    size_t folded = merged->count - whole;

    for (size_t i = 0; ranked != NULL && i < merged->count; i++) {
        if (i < whole) {
            sample_key key = key_of(ranked[i].sample);
            add(&kept, &key, ranked[i].sample);
        } else {
            fold(profile, &kept, ranked[i].sample, most, spare);
        }
    }
    kept.failed |= ranked == NULL || prof_profile_failed(profile);
    prof_free(ranked);
    prof_map_free(merged);
    *merged = kept;
    return folded;
}

/* Returns the labels of `merged` beyond the heaviest `most` - 1, or none if there are `most`. */
static prof_map lightest_labels(const prof_map *merged, size_t most)
{
    prof_map sums = PROF_MAP_OF(prof_sample);
    prof_map lightest = {0};

    for (uint32_t i = 0; i < merged->count; i++) {
        const prof_sample *sample = prof_map_value(merged, i);
        add(&sums, &(sample_key){.labels = sample->labels}, sample);
    }
    if (sums.count > most) {
        ranked_sample *ranked = rank(&sums);
        for (size_t i = most - 1; ranked != NULL && i < sums.count; i++) {
            prof_map_put(&lightest, &ranked[i].sample->labels, sizeof(prof_labels), NULL);
        }
        lightest.failed |= ranked == NULL;
        prof_free(ranked);
    }
    lightest.failed |= sums.failed;
    prof_map_free(&sums);
    return lightest;
}

size_t prof_fold_labels(prof_profile *profile, prof_map *merged, size_t most)
{
    if (merged->count <= most || merged->failed) {
        return 0;
    }
    const char *label = prof_profile_text(profile, PROF_FOLDED);
    prof_map lightest = lightest_labels(merged, most);
    prof_map kept = PROF_MAP_OF(prof_sample);
    size_t folded = lightest.count;

    for (uint32_t i = 0; i < merged->count; i++) {
        const prof_sample *sample = prof_map_value(merged, i);
        sample_key key = key_of(sample);

        if (prof_map_find(&lightest, &key.labels, sizeof(key.labels)) != PROF_NO_INDEX) {
            key.labels = (prof_labels){.server = label, .location = label};
        }
        add(&kept, &key, sample);
    }
    kept.failed |= lightest.failed;
    prof_map_free(&lightest);
    prof_map_free(merged);
    *merged = kept;
    return folded;
}
