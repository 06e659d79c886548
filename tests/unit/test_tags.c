/* A flood of values stays within its budget, changes no total, and hides no heavy value. */
#include <stdio.h>
#include <string.h>

#include "capture/segments.h"
#include "profile/load.h"
#include "profile/tags.h"
#include "render/merge.h"
#include "support/region.h"

#define FLOOD 100000
#define STACKS 40
#define WEIGHT 1000

static void record(prof_capture *capture, uint32_t stack, const char *uri, int id)
{
    prof_tags tags = {2, {{.name = "uri"}, {.name = "id"}}};
    prof_frame frames[PROF_MAX_DEPTH];
    prof_observation seen = {frames, 1 + stack, .count = 1, .value = WEIGHT, .tags = &tags};
    char text[16];

    for (size_t i = 0; i < seen.depth; i++) {
        frames[i] = PROF_FRAME_JIT;
    }
    prof_tag_append(&tags.items[0], uri, strlen(uri));
    prof_tag_append(&tags.items[1], text, (size_t)snprintf(text, sizeof(text), "%d", id));
    assert_int_not_equal(prof_record_sample(capture, &seen), 0);
}

/* Returns the weight of `uri`, or of all if it is NULL. */
static int64_t weight_of(prof_capture *capture, const char *uri)
{
    prof_profile profile;
    prof_error error;
    int64_t weight = 0;

    prof_profile_init(&profile);
    assert_true(prof_load_samples(&profile, capture, &error));
    for (size_t i = 0; i < prof_profile_sample_count(&profile); i++) {
        const prof_sample *sample = prof_profile_sample(&profile, i);
        const char *value = prof_tags_value(&profile, sample->labels.tags, "uri");
        weight += uri == NULL || strcmp(value, uri) == 0 ? sample->amount.value : 0;
    }
    prof_profile_free(&profile);
    return weight;
}

static void flood(prof_capture *capture, int count)
{
    char uri[32];

    for (int i = 0; i < count; i++) {
        snprintf(uri, sizeof(uri), "/unique/%d", i);
        record(capture, i % STACKS, uri, i);
    }
}

static void a_heavy_value_is_kept_after_a_flood(void **state)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    const int heavy = FLOOD / 4;

    (void)state;
    flood(capture, FLOOD);
    for (int i = 0; i < heavy; i++) {
        record(capture, i % STACKS, "/heavy", FLOOD + i);
    }
    assert_int_equal(weight_of(capture, NULL), (int64_t)(FLOOD + heavy) * WEIGHT);
    assert_in_range(weight_of(capture, "/heavy"), heavy * WEIGHT * 2 / 3, heavy * WEIGHT);
    assert_in_range(weight_of(capture, PROF_FOLDED_TAG), FLOOD * WEIGHT * 9 / 10, INT64_MAX);
    assert_in_range(capture->table.chunks, 1, capture->table.chunk_quota / 4 + 2);
    region_finish(capture);
}

static void a_flood_takes_half_of_a_segments_share(void **state)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);

    (void)state;
    capture->settings.kind = PROF_KIND_SEGMENT;
    flood(capture, FLOOD);
    capture->settings.kind = PROF_KIND_START_STOP;
    assert_int_equal(weight_of(capture, NULL), (int64_t)FLOOD * WEIGHT);
    assert_in_range(capture->table.chunks, 1, prof_segment_share() / 2 + 2);
    region_finish(capture);
}

static void a_small_file_folds_values_and_keeps_stacks(void **state)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);
    prof_profile profile;
    prof_error error;
    int64_t heavy = 0;

    (void)state;
    flood(capture, 200);
    for (int i = 0; i < 100; i++) {
        record(capture, i % STACKS, "/heavy", FLOOD + i);
    }
    prof_profile_init(&profile);
    assert_true(prof_load_samples(&profile, capture, &error));
    prof_map merged = prof_merge_samples(&profile, &(prof_view){.keeps_tags = true});
    assert_int_equal(merged.count, 300);
    prof_fold_tags(&profile, &merged, 100);
    assert_int_equal(merged.count, 2 * STACKS);
    for (uint32_t i = 0; i < merged.count; i++) {
        const prof_sample *sample = prof_map_value(&merged, i);
        heavy += prof_tags_match(sample->labels.tags, "uri", "/heavy") ? sample->amount.value : 0;
    }
    assert_int_equal(heavy, 100 * WEIGHT);
    prof_map_free(&merged);
    prof_profile_free(&profile);
    region_finish(capture);
}

static void a_value_cannot_pass_for_a_marker(void **state)
{
    prof_capture *capture = region_begin(PROF_KIND_START_STOP);

    (void)state;
    record(capture, 0, PROF_FOLDED_TAG, 0);
    record(capture, 0, "", 0);
    assert_int_equal(weight_of(capture, PROF_FOLDED_TAG), 0);
    assert_int_equal(weight_of(capture, "\\x5bother]"), WEIGHT);
    assert_int_equal(weight_of(capture, PROF_NO_LABEL), WEIGHT);
    region_finish(capture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(a_heavy_value_is_kept_after_a_flood),
        REGION_TEST(a_flood_takes_half_of_a_segments_share),
        REGION_TEST(a_small_file_folds_values_and_keeps_stacks),
        REGION_TEST(a_value_cannot_pass_for_a_marker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
