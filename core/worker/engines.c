#include "worker/engines.h"

#include "engines/engines.h"

static const prof_engine *const engines[PROF_ENGINE_END] = {
    [PROF_ENGINE_TIMER] = &prof_timer_engine,
    [PROF_ENGINE_GPERFTOOLS] = &prof_gperftools_engine,
    [PROF_ENGINE_WAIT] = &prof_wait_engine,
    [PROF_ENGINE_BUILTIN] = &prof_builtin_engine,
    [PROF_ENGINE_JEMALLOC] = &prof_jemalloc_engine,
    [PROF_ENGINE_TCMALLOC] = &prof_tcmalloc_engine,
    [PROF_ENGINE_PERF] = &prof_perf_engine,
    [PROF_ENGINE_REQUESTS] = &prof_latency_engine,
};

const prof_engine *prof_engine_at(uint32_t id)
{
    return id < PROF_ENGINE_END ? engines[id] : NULL;
}

const char *prof_engine_name(uint32_t id)
{
    return id < PROF_ENGINE_END ? engines[id]->name : "none";
}

prof_engine_id prof_engine_default(prof_event event)
{
    prof_engine_id id = 0;

    while (id < PROF_ENGINE_END &&
           !(engines[id]->is_default && prof_engine_serves(engines[id], event))) {
        id++;
    }
    return id;
}
