/* Lets the worker's runtimes take part in a walk of a stack. Signal-safe. */
#ifndef PROF_SCRIPTS_WALK_H
#define PROF_SCRIPTS_WALK_H

#include "scripts/runtimes.h"
#include "store/table.h"

#define PROF_CHECKED_PAGES 64

typedef struct prof_scripts_hook prof_scripts_hook;

typedef struct {
    prof_script_walk walk; /* first, since a runtime hands back only that */
    const prof_runtime *runtime;
    prof_scripts_hook *shared;
    _Alignas(16) uint8_t state[PROF_SCRIPT_STATE_SIZE];
} prof_runtime_walk;

struct prof_scripts_hook {
    prof_walk_hook hook; /* first, likewise */
    prof_table *names;
    prof_stack stack;
    uintptr_t whole_start; /* of the mapping that prof_script_check_mapping found readable */
    size_t whole_size;
    uintptr_t checked_pages[PROF_CHECKED_PAGES];
    prof_runtime_walk runtimes[PROF_MAX_RUNTIMES];
};

/* Prepares `scripts->hook` for one walk of `thread`. Its script frames will refer to `names`. */
void prof_scripts_hook_init(prof_scripts_hook *scripts, prof_table *names, pid_t thread,
                            bool is_other_thread);

/* Appends the frames of a suspended `script` of the calling thread to `out`. */
void prof_scripts_walk_suspended(prof_table *names, uintptr_t script, prof_frame_list *out);

#endif
