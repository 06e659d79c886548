/* The list of engines. Signal-safe. */
#ifndef PROF_WORKER_ENGINES_H
#define PROF_WORKER_ENGINES_H

#include "sampling/engine.h"

/* Returns the engine with this prof_engine_id, or NULL from PROF_ENGINE_END on. */
const prof_engine *prof_engine_at(uint32_t id);

/* Returns the name of that engine, or "none". */
const char *prof_engine_name(uint32_t id);

/* Returns the engine that records `event` when none is named, or PROF_ENGINE_END. */
prof_engine_id prof_engine_default(prof_event event);

#endif
