/* The engines that offer nothing but their prof_engine. worker/engines.c lists all engines. */
#ifndef PROF_ENGINES_ENGINES_H
#define PROF_ENGINES_ENGINES_H

#include "sampling/engine.h"

extern const prof_engine prof_builtin_engine;
extern const prof_engine prof_gperftools_engine;
extern const prof_engine prof_jemalloc_engine;
extern const prof_engine prof_tcmalloc_engine;

#endif
