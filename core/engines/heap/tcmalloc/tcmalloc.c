/* Heap profiles from tcmalloc's own sampler, where it is the allocator. Patches nothing. */
#include "engines/engines.h"

#include "allocators/allocator.h"
#include "allocators/setup.h"
#include "allocators/tcmalloc.h"
#include "capture/record.h"
#include "engines/heap/allocator_profile/recorder.h"

#define DEPTH_LIMIT 31

static bool read_dump(prof_dump *dump, prof_error *error)
{
    prof_tcmalloc_samples samples = prof_tcmalloc_read_samples();
    bool has_memory = samples.words != NULL;
    bool is_sound = samples.period > 0 && prof_tcmalloc_parse(samples.words, samples.length,
                                                              (uint64_t)samples.period, dump);

    prof_tcmalloc_free_samples(&samples);
    return is_sound ||
           prof_fail(error, PROF_NOT_POSSIBLE, "A worker could not read tcmalloc's samples: %s.",
                     !has_memory || dump->failed ? "out of memory" : "unknown format");
}

const prof_dump_source prof_tcmalloc_source = {PROF_ENGINE_TCMALLOC, read_dump, DEPTH_LIMIT,
                                               "TCMALLOC_SAMPLE_PARAMETER"};

static bool check(prof_settings *settings, prof_error *error)
{
    const prof_allocator *allocator = prof_allocator_find();

    if (allocator->kind == PROF_ALLOCATOR_TCMALLOC && allocator->sample_period > 0) {
        return prof_dumps_check(settings, error);
    }
    if (allocator->kind == PROF_ALLOCATOR_TCMALLOC_MINIMAL) {
        prof_fail(error, PROF_NOT_POSSIBLE, "tcmalloc_minimal has no heap sampler");
    } else if (allocator->kind != PROF_ALLOCATOR_TCMALLOC) {
        prof_fail(error, PROF_NOT_POSSIBLE, "the allocator here is %s, not tcmalloc",
                  allocator->name);
    } else if (!prof_tcmalloc_has_sampler()) {
        prof_fail(error, PROF_NOT_POSSIBLE, "this build of tcmalloc does not expose its sampler");
    } else {
        prof_fail(error, PROF_NOT_POSSIBLE,
                  "tcmalloc was started without TCMALLOC_SAMPLE_PARAMETER");
    }
    return prof_setup_hint(error,
                           "engine=builtin needs no restart. For tcmalloc:", &prof_setup_tcmalloc);
}

static bool snapshot(prof_session *session)
{
    prof_record_note(session->capture,
                     "tcmalloc does not sample the first 16 MiB that the master "
                     "allocates, so some of the configuration's memory is missing.");
    return prof_dumps_snapshot(session);
}

const prof_engine prof_tcmalloc_engine = {
    .name = "tcmalloc",
    .events = PROF_EVENT_BIT(PROF_EVENT_HEAP),
    .lacks_labels = true,
    .check = check,
    .start = prof_dumps_start,
    .stop = prof_dumps_stop,
    .add_thread = prof_dumps_add_thread,
    .snapshot = snapshot,
};
