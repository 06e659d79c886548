/* The rule for rises on synthetic load, the list of incidents, and the budget of their profiles. */
#include "support/loop.h"
#include "support/unit.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "capture/record.h"
#include "incidents/level.h"
#include "incidents/raise.h"
#include "store/workers.h"

#define STEPS_AN_HOUR 360
#define HOURS 200
#define MIB 1024 /* in PROF_LEVEL_MEMORY_UNITs */

static prof_memory memory;

/* From 0 to 1. */
static double chance(uint64_t hour, uint64_t step)
{
    return (double)(uint32_t)(prof_hash_word(prof_hash_word(hour << 20, step + 1), 7) >> 16) /
           UINT32_MAX;
}

/*
 * A load around `mean` that triples and falls back in waves of 10 to 40 minutes, doubles over the
 * hour, and differs from step to step by up to a third either way.
 */
static uint32_t ordinary(uint64_t hour, int step, double mean)
{
    double wave = 1 + 0.5 * sin(2 * M_PI * step / (60 + 180 * chance(hour, 1000)) + (double)hour);
    double growth = 1 + (double)step / STEPS_AN_HOUR;

    return (uint32_t)(mean * wave * growth * (1 + (chance(hour, step) - 0.5) * 2 / 3));
}

static void test_hours_of_ordinary_cpu_raise_nothing(void **state)
{
    (void)state;
    for (uint64_t hour = 0; hour < HOURS; hour++) {
        prof_level level = {0};
        for (int step = 0; step < STEPS_AN_HOUR; step++) {
            uint32_t load = ordinary(hour, step, 20.0 * (double)(1 << hour % 11));
            assert_int_equal(prof_level_judge_cpu(&level, load), PROF_LEVEL_USUAL);
        }
    }
}

static void test_a_spike_that_begins_within_a_step_is_one_rise(void **state)
{
    (void)state;
    for (uint64_t hour = 0; hour < HOURS; hour++) {
        prof_level level = {0};
        int begins = 3 + (int)hour;
        int rises = 0;

        for (int step = 0; step <= begins + 5; step++) {
            double part = step == begins ? chance(hour, 2000) : step > begins && step < begins + 5;
            prof_rise rise =
                prof_level_judge_cpu(&level, ordinary(hour, step, 500) + (uint32_t)(part * 9000));

            rises += rise == PROF_RISE_BEGINS;
            assert_true(rise != PROF_RISE_BEGINS || step == begins || step == begins + 1);
            assert_int_equal(rise == PROF_RISE_IS_OVER, step == begins + 5);
        }
        assert_int_equal(rises, 1);
    }
}

static void test_a_new_level_is_one_rise_and_then_usual(void **state)
{
    prof_level cpu = {0};
    prof_level heap = {0};
    int counts[PROF_RISE_IS_OVER + 1] = {0};

    (void)state;
    for (int step = 0; step < 2 * STEPS_AN_HOUR; step++) {
        counts[prof_level_judge_cpu(&cpu, step < 200 ? 300 : 1500)]++;
        assert_int_equal(prof_level_judge_memory(&heap, (step < 200 ? 11 : 225) * MIB),
                         step == 200);
    }
    assert_int_equal(counts[PROF_RISE_BEGINS], 1);
    assert_int_equal(counts[PROF_RISE_IS_OVER], 1);
    assert_int_equal(cpu.usual, 300);
}

/* A collector lets the heap double. A small worker may grow by any factor. */
static void test_hours_of_ordinary_memory_raise_nothing(void **state)
{
    (void)state;
    for (uint64_t hour = 0; hour < HOURS; hour++) {
        prof_level large = {0};
        prof_level small = {0};
        for (int step = 0; step < STEPS_AN_HOUR; step++) {
            assert_false(prof_level_judge_memory(&large, 400 * MIB * (1 + chance(hour, step))));
            assert_false(prof_level_judge_memory(&small, MIB * (1 + 60 * chance(hour, step))));
        }
    }
}

static unsigned count_listed(prof_incident_kind kind)
{
    prof_incident each;
    unsigned count = 0;

    for (uint32_t at = 0; prof_incidents_next(&at, &each);) {
        assert_in_range(strnlen(each.summary, sizeof(each.summary)), 0, sizeof(each.summary) - 1);
        count += each.kind == kind;
    }
    return count;
}

static void test_a_full_list_drops_the_oldest_of_its_most_frequent_kind(void **state)
{
    prof_incident death = {.id = 7, .kind = PROF_INCIDENT_DEATH, .last_unix_ns = 1};
    prof_incident stall;
    uint64_t first = 0;

    (void)state;
    prof_incident_add(&death);
    prof_incident_add(&death);
    for (int i = 0; i < 1000; i++) {
        stall = (prof_incident){.kind = PROF_INCIDENT_STALL, .last_unix_ns = 2 + i};
        prof_incident_add(&stall);
        first = first != 0 ? first : stall.id;
    }
    assert_int_equal(count_listed(PROF_INCIDENT_DEATH), 1);
    assert_int_equal(count_listed(PROF_INCIDENT_START), 1);
    assert_int_equal(count_listed(PROF_INCIDENT_STALL), prof_region.incident_capacity - 2);
    assert_true(prof_incident_find(stall.id, &stall));
    assert_false(prof_incident_find(first, &stall));
}

static void test_cells_of_garbage_are_free(void **state)
{
    prof_incident incident = {.kind = PROF_INCIDENT_DEATH};

    (void)state;
    memset(prof_region.incidents, 0x5a, prof_region.incident_capacity * sizeof(prof_incident_cell));
    prof_region.header->incident_cells_used = UINT32_MAX;
    assert_int_equal(count_listed(PROF_INCIDENT_START), 0);
    prof_incident_add(&incident);
    assert_int_equal(count_listed(PROF_INCIDENT_DEATH), 1);
}

/* Fills `chunks` of `capture` with stacks, and lets go of it. */
static prof_handle fill(prof_capture *capture, uint32_t chunks)
{
    static uint64_t unique;
    prof_frame frames[200] = {0};

    assert_non_null(capture);
    while (capture->table.chunks < chunks) {
        frames[0] = frames[1] = ++unique;
        prof_record_sample(capture, &(prof_observation){frames, 200, .count = 1, .value = 1});
    }
    prof_handle handle = capture->handle;
    capture->settled = true;
    prof_capture_unpin(capture);
    return handle;
}

static void test_a_storm_evicts_no_capture_that_was_asked_for(void **state)
{
    const prof_budget *budget = &prof_region.budget;
    prof_settings settings = {.kind = PROF_KIND_PROFILE, .period = 1};
    uint32_t each = (budget->captures - budget->segments_reserve - budget->kept_free) / 16;
    prof_handle asked_for[16];
    prof_handle kept[500];

    (void)state;
    for (size_t i = 0; i < 16; i++) {
        asked_for[i] = fill(prof_capture_create(&settings, budget->one_capture), each);
    }
    settings.kind = PROF_KIND_INCIDENT;
    for (size_t i = 0; i < 500; i++) {
        kept[i] = fill(prof_incident_capture(settings, 0), i < 100 ? budget->one_incident : 1);
    }
    prof_captures_tidy();
    for (size_t i = 0; i < 500; i++) {
        assert_true(prof_handle_is_live(asked_for[i % 16]));
        assert_int_equal(prof_handle_is_live(kept[i]), i >= 500 - 64);
    }
}

static int start_worker(void **state)
{
    prof_config config;

    (void)state;
    prof_config_init(&config);
    prof_host_install(&loop_host);
    prof_memory_map(&memory, &config);
    prof_worker_start(&memory, &config);
    prof_worker_sync();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hours_of_ordinary_cpu_raise_nothing),
        cmocka_unit_test(test_a_spike_that_begins_within_a_step_is_one_rise),
        cmocka_unit_test(test_a_new_level_is_one_rise_and_then_usual),
        cmocka_unit_test(test_hours_of_ordinary_memory_raise_nothing),
        cmocka_unit_test(test_a_full_list_drops_the_oldest_of_its_most_frequent_kind),
        cmocka_unit_test(test_cells_of_garbage_are_free),
        cmocka_unit_test(test_a_storm_evicts_no_capture_that_was_asked_for),
    };
    return cmocka_run_group_tests(tests, start_worker, NULL);
}
