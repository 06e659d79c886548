#include "http/continuous_heap.h"

#include "base/clock.h"
#include "host/host.h"
#include "http/launch.h"
#include "http/report.h"
#include "profile/load.h"
#include "worker/engines.h"

static bool check_counts_freed(uint32_t index, prof_error *error)
{
    const prof_engine *engine = prof_engine_at(index);
    prof_settings alloc = {.event = PROF_EVENT_ALLOC, .engine = index, .duration_ns = PROF_SECOND};

    if (prof_engine_serves(engine, PROF_EVENT_ALLOC) && engine->check(&alloc, error)) {
        return true;
    }
    prof_fail(error, PROF_WRONG_STATE,
              "engine %s has been recording only what is live, not all that was allocated",
              engine->name);
    return prof_hint(error,
                     "Add `%s` and reload, or restart with jemalloc and prof_accum:true; "
                     "/memory/state has the lines.",
                     prof_directive("profiler_continuous heap;", "ProfilerContinuous heap"));
}

static bool render_allocated(prof_exchange *exchange)
{
    prof_profile profile;

    prof_profile_init(&profile);
    bool succeeded = prof_load_description(&profile, exchange->capture, &exchange->error) &&
                     prof_load_allocated(&profile, exchange->capture, &exchange->error);
    profile.event = PROF_EVENT_ALLOC;
    profile.has_allocated = false;
    for (size_t i = 0; i < prof_profile_sample_count(&profile); i++) {
        prof_sample *sample = prof_profile_sample(&profile, i);
        sample->amount = sample->allocated;
        sample->allocated = (prof_amount){0};
    }
    succeeded = succeeded && prof_report_profile(exchange, &profile);
    prof_profile_free(&profile);
    return succeeded;
}

static bool offload(prof_exchange *exchange)
{
    prof_host_name_functions();
    return prof_exchange_offload(exchange, render_allocated);
}

/* The snapshot is needed even so: it has workers bring their totals up to date. */
static bool report_allocated(prof_exchange *exchange)
{
    return prof_launch_await(exchange, report_allocated, offload);
}

bool prof_report_continuous_heap(prof_exchange *exchange, prof_event event)
{
    prof_params *params = &exchange->params;
    prof_settings settings;
    bool holds_both = exchange->format >= PROF_FORMAT_END; /* as Go's own formats do */
    bool was_running;

    params->event = PROF_EVENT_HEAP;
    params->duration_ns = 0;
    params->given |= PROF_PARAM(SECONDS);
    return prof_launch_settings(exchange, PROF_KIND_SCRAPE, 0, &settings) &&
           (event == PROF_EVENT_HEAP || check_counts_freed(settings.engine, &exchange->error)) &&
           prof_report_prepare(exchange, settings.event) &&
           prof_launch(exchange, &settings, &was_running) &&
           (event == PROF_EVENT_HEAP || holds_both ? prof_report_when_finished(exchange)
                                                   : report_allocated(exchange));
}
