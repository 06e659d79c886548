/* CPU, recorded by gperftools' libprofiler in nginx's event loop thread. */
#ifndef PROF_ENGINES_GPERFTOOLS_GPERFTOOLS_H
#define PROF_ENGINES_GPERFTOOLS_GPERFTOOLS_H

#include "sampling/engine.h"

extern const prof_engine prof_gperftools_engine;

#endif
