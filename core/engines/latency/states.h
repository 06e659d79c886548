/* Turns the state that an adapter gives for a request into a stack. */
#ifndef PROF_ENGINES_LATENCY_STATES_H
#define PROF_ENGINES_LATENCY_STATES_H

#include "engines/latency/tracker.h"

/* Returns the stack of `state`, with that of its script or its thread; 0 if there is no room. */
prof_ref prof_state_stack(prof_tracker *tracker, prof_flight *flight,
                          const prof_request_state *state);

#endif
