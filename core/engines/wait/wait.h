/* Samples what threads wait for while they serve, from another thread and with no signal. */
#ifndef PROF_ENGINES_WAIT_WAIT_H
#define PROF_ENGINES_WAIT_WAIT_H

#include "sampling/engine.h"

extern const prof_engine prof_wait_engine;

#endif
