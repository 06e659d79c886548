/* Captures that begin at the same moment. */
#include <pthread.h>

#include "base/memory.h"
#include "support/region.h"

#define STARTERS (PROF_MAX_ACTIVE + 4)
#define ROUNDS 200

typedef struct {
    pthread_t thread;
    prof_settings settings;
    prof_begin_result result;
    prof_capture *capture;
} starter;

static starter starters[STARTERS];
static pthread_barrier_t together;

static void *start(void *argument)
{
    starter *own = argument;

    pthread_barrier_wait(&together);
    own->result = prof_capture_begin(&own->settings, &own->capture);
    return NULL;
}

static size_t count(prof_begin_result result)
{
    size_t found = 0;

    for (size_t i = 0; i < STARTERS; i++) {
        found += starters[i].result == result;
    }
    return found;
}

static size_t count_active(void)
{
    size_t found = 0;

    for (size_t i = 0; i < PROF_MAX_ACTIVE; i++) {
        found += prof_handle_is_live(prof_region.header->active[i]);
    }
    return found;
}

static void race(prof_settings settings, void (*check)(void))
{
    uint32_t empty = prof_chunks_in_use();

    assert_int_equal(pthread_barrier_init(&together, NULL, STARTERS), 0);
    for (int round = 0; round < ROUNDS; round++) {
        for (starter *each = starters; each < starters + STARTERS; each++) {
            each->settings = settings;
            assert_int_equal(pthread_create(&each->thread, NULL, start, each), 0);
        }
        for (size_t i = 0; i < STARTERS; i++) {
            pthread_join(starters[i].thread, NULL);
        }
        check();
        assert_int_equal(count_active(), count(PROF_BEGAN));
        for (size_t i = 0; i < STARTERS; i++) {
            if (starters[i].result == PROF_BEGAN) {
                prof_capture_delete(starters[i].capture);
            }
            prof_capture_unpin(starters[i].capture);
        }
        prof_captures_tidy();
        assert_int_equal(prof_chunks_in_use(), empty);
    }
    pthread_barrier_destroy(&together);
}

static void one_began_and_the_others_know_it(void)
{
    prof_handle winner = prof_region.header->started[starters[0].settings.event];

    assert_int_equal(count(PROF_BEGAN), 1);
    for (size_t i = 0; i < STARTERS; i++) {
        /* Losers hold a place for a moment, and there are more of them than places. */
        if (starters[i].result != PROF_BEGIN_TOO_MANY) {
            assert_non_null(starters[i].capture);
            assert_int_equal(starters[i].capture->handle, winner);
        }
    }
}

TEST(simultaneous_starts_of_one_event_make_one_capture)
{
    race(region_settings(PROF_KIND_START_STOP), one_began_and_the_others_know_it);
}

static void every_place_was_given_once(void)
{
    assert_int_equal(count(PROF_BEGAN), PROF_MAX_ACTIVE);
    assert_int_equal(count(PROF_BEGIN_TOO_MANY), STARTERS - PROF_MAX_ACTIVE);
}

TEST(simultaneous_profiles_fill_the_places_and_no_more)
{
    race(region_settings(PROF_KIND_PROFILE), every_place_was_given_once);
}

static void a_place_is_left(void)
{
    assert_in_range(count(PROF_BEGAN), 0, PROF_MAX_ACTIVE - 1);
}

TEST(scrapers_leave_a_place_for_a_person)
{
    prof_settings scrape = region_settings(PROF_KIND_SCRAPE);
    prof_capture *refused;

    race(scrape, a_place_is_left);
    for (size_t i = 0; i < PROF_MAX_ACTIVE - 1; i++) {
        region_begin(PROF_KIND_SCRAPE);
    }
    assert_int_equal(prof_capture_begin(&scrape, &refused), PROF_BEGIN_TOO_MANY);
    region_begin(PROF_KIND_START_STOP);
}

static void at_most_one_began(void)
{
    assert_in_range(count(PROF_BEGAN), 0, 1);
}

TEST(an_exclusive_engine_never_gets_two_captures)
{
    prof_settings settings = region_settings(PROF_KIND_PROFILE);
    prof_capture *first;
    prof_capture *obstacle;

    settings.is_exclusive = true;
    race(settings, at_most_one_began);
    assert_int_equal(prof_capture_begin(&settings, &first), PROF_BEGAN);
    assert_int_equal(prof_capture_begin(&settings, &obstacle), PROF_BEGIN_ENGINE_BUSY);
    assert_ptr_equal(obstacle, first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        REGION_TEST(simultaneous_starts_of_one_event_make_one_capture),
        REGION_TEST(simultaneous_profiles_fill_the_places_and_no_more),
        REGION_TEST(scrapers_leave_a_place_for_a_person),
        REGION_TEST(an_exclusive_engine_never_gets_two_captures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
