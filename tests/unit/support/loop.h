/* This process as an event loop's worker, with no server around it. Needs no cmocka. */
#ifndef TESTS_SUPPORT_LOOP_H
#define TESTS_SUPPORT_LOOP_H

#include "http/exchange.h"

/* A warning in its log ends the test. */
extern const prof_host loop_host;

/* Once in a process. Returns the shared memory, of `size` bytes. */
prof_memory loop_start(size_t size);

/* `path` is below the mount point. NULL as from prof_exchange_begin. */
prof_exchange *loop_begin(const char *method, const char *path, const char *query, const void *body,
                          size_t body_length);

/* Takes the exchange's next steps without waiting. True once it is answered. */
bool loop_step(prof_exchange *exchange);

/* Runs the exchange, and this worker's engines, until it is answered. */
void loop_answer(prof_exchange *exchange);

/*
 * Makes a finished capture with a little of everything: labels, request counts, markers, a note,
 * a figure, and stacks in `library`, which is a build of tests/fixtures/symbols.
 */
prof_handle loop_make_capture(prof_event event, const char *library);

/* An address of that library's code, as profiles show it. */
uint64_t loop_address_in(const char *library);

#endif
