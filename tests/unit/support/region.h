/* A shared region with this process as a worker that runs no engine, and others to share it. */
#ifndef TESTS_SUPPORT_REGION_H
#define TESTS_SUPPORT_REGION_H

#include <sys/types.h>

#include "capture/captures.h"
#include "capture/record.h"
#include "profile/profile.h"
#include "support/unit.h"

#define REGION_SIZE ((size_t)4 << 20)
#define REGION_HISTORY 3

/* A test with a fresh region. Processes that it leaves behind are killed. */
#define REGION_TEST(test) cmocka_unit_test_setup_teardown(test, region_setup, region_teardown)

int region_setup(void **state);
int region_teardown(void **state);

/* A page that is zero at first, and that forked workers share. */
void *region_blackboard(void);

/* For an hour of page faults, whose amounts are loaded as they were recorded. */
prof_settings region_settings(prof_capture_kind kind);

/* A running capture, pinned. */
prof_capture *region_begin(prof_capture_kind kind);

/* Ends this worker's part, stops the capture and unpins it. */
prof_handle region_finish(prof_capture *capture);

/* Records one sample of stack `number`. Different numbers give different stacks, of many depths. */
prof_ref region_record(prof_capture *capture, uint32_t number, int64_t value);

/* The number of the stack that a loaded sample has, or -1 if region_record makes no such stack. */
int64_t region_stack_number(const prof_profile *profile, const prof_sample *sample);

/* Another worker, which exits with 0 if `run` returns true. cmocka's assertions are not for it. */
pid_t region_fork(bool (*run)(void *argument), void *argument);

/* Fails the test unless the worker exits with 0. */
void region_join(pid_t worker);

/* Waits until the worker has stopped itself with SIGSTOP. */
void region_await_frozen(pid_t worker);

/* Returns when the worker is dead. It stays a zombie until the test ends. */
void region_kill(pid_t worker);

#endif
