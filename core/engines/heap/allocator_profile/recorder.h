/*
 * What the engines share that read an allocator's own profiler: a capture is the difference between
 * two dumps. A process has one allocator, so only one of them ever gets as far as a dump.
 */
#ifndef PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_RECORDER_H
#define PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_RECORDER_H

#include "allocators/allocator.h"
#include "engines/heap/allocator_profile/dump.h"
#include "sampling/engine.h"

typedef struct {
    prof_allocator_kind allocator;
    bool (*read)(prof_dump *dump, prof_error *error); /* it may leave a part behind on failure */
    size_t depth_limit;                               /* of the allocator's stacks */
} prof_dump_source;

/* Whether that allocator serves malloc here, with its sampler set up. */
bool prof_dumps_can_sample(const prof_dump_source *source);

/* For `check`: fills in the allocator's period, or refuses another, which `setting` would give. */
bool prof_dumps_check_period(prof_settings *settings, const char *setting, prof_error *error);

/*
 * For `add_thread`, which a worker's first thread enters before it has served anything: remembers
 * the samples that the worker has inherited from the master.
 */
void prof_dumps_inherit(const prof_dump_source *source);

/*
 * As in prof_engine. Settings come from the shared region, so they may name an engine that cannot
 * work here: then start and snapshot fail.
 */
bool prof_dumps_start(const prof_dump_source *source, prof_session *session);
void prof_dumps_stop(const prof_dump_source *source, prof_session *session);
bool prof_dumps_snapshot(const prof_dump_source *source, prof_session *session);

#endif
