/* Samples allocations through hooks that it installs in the running worker, with any allocator. */
#ifndef PROF_ENGINES_HEAP_BUILTIN_BUILTIN_H
#define PROF_ENGINES_HEAP_BUILTIN_BUILTIN_H

#include "sampling/engine.h"

extern const prof_engine prof_builtin_engine;

#endif
