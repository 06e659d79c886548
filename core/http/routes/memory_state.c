/* Which allocator is in use, and what can be recorded with it. */
#include "http/routes/memory.h"

#include "allocators/allocator.h"
#include "allocators/setup.h"
#include "base/clock.h"
#include "http/listing.h"
#include "worker/engines.h"

/* Names an engine that accepts `wanted`. Of the allocators' own engines, at most one does. */
static const char *find_engine(prof_settings wanted, bool prefers_allocator)
{
    const prof_engine *engine;
    const char *found = NULL;
    prof_error why_not;

    for (wanted.engine = 0; (engine = prof_engine_at(wanted.engine)) != NULL; wanted.engine++) {
        prof_settings settings = wanted;
        if ((found == NULL || engine->is_default != prefers_allocator) &&
            prof_engine_serves(engine, wanted.event) && engine->check(&settings, &why_not)) {
            found = engine->name;
        }
    }
    return found;
}

const char *prof_memory_preferred_engine(int64_t interval)
{
    return find_engine(
        (prof_settings){.event = PROF_EVENT_HEAP, .period = interval, .duration_ns = PROF_SECOND},
        true);
}

static void add_profiling(prof_json object, const prof_allocator *allocator)
{
    prof_json_bool(object, "available", allocator->sample_period > 0);
    prof_json_bool(object, "since_start", allocator->samples_from_start);
    prof_json_bool(object, "counts_freed", allocator->counts_freed);
    if (allocator->sample_period > 0) {
        prof_json_integer(object, "interval", allocator->sample_period);
    }
}

static void add_engines(prof_json array)
{
    const prof_engine *engine;

    for (uint32_t i = 0; (engine = prof_engine_at(i)) != NULL; i++) {
        prof_settings settings = {
            .event = PROF_EVENT_HEAP, .engine = i, .duration_ns = PROF_SECOND};
        prof_error why_not;

        if (prof_engine_serves(engine, PROF_EVENT_HEAP)) {
            prof_json object = prof_json_object(array, NULL);
            bool works = engine->check(&settings, &why_not);
            prof_json_text(object, "engine", engine->name);
            prof_json_bool(object, "available", works);
            prof_json_text(object, "reason", works ? NULL : why_not.message);
        }
    }
}

bool prof_memory_state(prof_exchange *exchange)
{
    const prof_allocator *allocator = prof_allocator_find();
    prof_json document = prof_json_begin(&exchange->out);

    prof_json_text(document, "allocator", allocator->name);
    prof_json_text(document, "version", allocator->version);
    prof_json_text(document, "library", allocator->library);
    prof_json_text(document, "proof", allocator->proof);
    add_profiling(prof_json_object(document, "profiling"), allocator);

    prof_json settings = prof_json_object(document, "settings");
    if (allocator->write_settings != NULL) {
        allocator->write_settings(settings);
    }
    prof_json_text(document, "heap_engine", prof_memory_preferred_engine(0));
    prof_json_text(document, "since_start_engine",
                   find_engine((prof_settings){.event = PROF_EVENT_HEAP}, false));
    add_engines(prof_json_array(document, "engines"));
    prof_setups_describe(prof_json_array(document, "setups"));
    return prof_respond_json(exchange, document);
}
