/*
 * Records heap captures from an allocator's own profiler, each as the difference between two dumps.
 * The jemalloc and tcmalloc engines share it. A process has one allocator, so at most one can work.
 */
#ifndef PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_RECORDER_H
#define PROF_ENGINES_HEAP_ALLOCATOR_PROFILE_RECORDER_H

#include "allocators/allocator.h"
#include "engines/heap/allocator_profile/dump.h"
#include "sampling/engine.h"

typedef struct {
    prof_engine_id engine;
    bool (*read)(prof_dump *dump, prof_error *error); /* it may leave a part behind on failure */
    size_t depth_limit;                               /* of the allocator's stacks */
    const char *period_setting;                       /* for messages */
} prof_dump_source;

extern const prof_dump_source prof_jemalloc_source;
extern const prof_dump_source prof_tcmalloc_source;

/* Completes `settings` for an allocator that samples, or refuses a period that is not its own. */
bool prof_dumps_check(prof_settings *settings, prof_error *error);

/* Remembers the samples that the worker has inherited from the master, before it serves. */
void prof_dumps_add_thread(void);

/*
 * As in prof_engine. Settings come from the shared region, so they may name an engine that cannot
 * work here: then start and snapshot fail.
 */
bool prof_dumps_start(prof_session *session);
void prof_dumps_stop(prof_session *session);
bool prof_dumps_snapshot(prof_session *session);

#endif
