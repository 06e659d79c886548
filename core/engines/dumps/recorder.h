/*
 * What the engines share that read an allocator's own profiler: a capture is the difference between
 * two dumps. A process has one allocator, so only one of them ever gets as far as a dump.
 */
#ifndef PROF_ENGINES_DUMPS_RECORDER_H
#define PROF_ENGINES_DUMPS_RECORDER_H

#include "engines/dumps/dump.h"
#include "engines/engine.h"

typedef struct {
    bool (*read)(prof_dump *dump, prof_error *error); /* it may leave a part behind on failure */
    size_t depth_limit;                               /* of the allocator's stacks */
} prof_dump_source;

/* For `check`: fills in the allocator's period, or refuses another. `setting` is what changes it.
 */
bool prof_dumps_check_period(prof_settings *settings, const char *setting, prof_error *error);

/* Call when a worker starts: remembers the samples that it has inherited from the master. */
void prof_dumps_inherit(const prof_dump_source *source);

/* As in prof_engine. */
bool prof_dumps_start(const prof_dump_source *source, prof_lane *lane);
void prof_dumps_stop(const prof_dump_source *source, prof_lane *lane);
bool prof_dumps_snapshot(const prof_dump_source *source, prof_lane *lane);

#endif
