/* Stores what a request is doing as one stack in a pinned capture. */
#ifndef PROF_ENGINES_LATENCY_STACKS_H
#define PROF_ENGINES_LATENCY_STACKS_H

#include "capture/durations.h"
#include "sampling/trace.h"

/* Returns a number that is equal for states whose steps are. */
uint64_t prof_state_hash(const prof_request_state *state);

/*
 * Returns the PROF_RECORD_CALLERS of, from the root: the steps of `state`, the state `name`, and
 * `depth` of `frames`, which are leaf first. Any may be absent. 0 if there is no room. Signal-safe.
 */
prof_ref prof_stack_store(prof_capture *capture, const prof_request_state *state, const char *name,
                          const prof_frame *frames, size_t depth);

/* Stores the steps of `state`, and the frames of its suspended script. */
prof_ref prof_stack_store_script(prof_capture *capture, const prof_request_state *state);

/* Stores the steps of `state`, and below them `stack`, which is one of PROF_STATE_ON_CPU. */
prof_ref prof_stack_store_under(prof_capture *capture, const prof_request_state *state,
                                prof_ref stack);

#endif
