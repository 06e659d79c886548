#include "sampling/engine.h"

#include "base/clock.h"
#include "base/memory.h"
#include "engines/gperftools/gperftools.h"
#include "engines/heap/builtin/builtin.h"
#include "engines/heap/jemalloc/jemalloc.h"
#include "engines/heap/tcmalloc/tcmalloc.h"
#include "engines/perf/perf.h"
#include "engines/timer/timer.h"
#include "engines/wait/wait.h"
#include "stats/memory.h"

/* Those that `engine` can name come first. */
/* clang-format off */
static const prof_engine *const engines[] = {
    &prof_timer_engine,
    &prof_gperftools_engine,
    &prof_wait_engine,
    &prof_builtin_engine,
    &prof_jemalloc_engine,
    &prof_tcmalloc_engine,
    &prof_perf_engine,
    &prof_statistics_engine,
    &prof_sched_engine,
    &prof_counters_engine,
};
/* clang-format on */

const prof_engine *prof_engine_at(uint32_t index)
{
    return index < PROF_COUNT_OF(engines) ? engines[index] : NULL;
}

int64_t prof_engine_grace(uint32_t index)
{
    const prof_engine *engine = prof_engine_at(index);
    return engine != NULL && engine->delivers_at_stop ? 3 * PROF_SECOND : 750 * PROF_MILLISECOND;
}
