/*
 * What a script runtime gives the profiler, and what it may use. Each runtime has a folder here and
 * a row in runtimes.c. Everything but `detect` and `find_thread_state` runs in signal handlers.
 */
#ifndef PROF_SCRIPTS_RUNTIME_H
#define PROF_SCRIPTS_RUNTIME_H

#include "unwind/hook.h"

#define PROF_SCRIPT_STATE_SIZE 512

/* One walk of one thread's stack, as one runtime sees it. */
typedef struct {
    void *state;            /* PROF_SCRIPT_STATE_SIZE bytes for the runtime, zero at the start */
    uintptr_t thread_state; /* from find_thread_state in the walked thread, or 0 */
    bool is_other_thread;   /* it is blocked, and only its pc and sp were known at the leaf */
    prof_frame_list *out;   /* the frames so far, leaf first: see prof_frames_append and _insert */
} prof_script_walk;

typedef struct {
    char version[64];
    char refusal[192]; /* why its frames cannot be read, as a clause; empty if they can */
} prof_runtime_report;

typedef struct {
    const char *name;      /* "LuaJIT" */
    const char *language;  /* "lua" */
    const char *heap_note; /* optional: what a profile of memory cannot see of its heap */

    /* Tells whether the runtime is in this process, and fills `report`. Runs as a worker starts. */
    bool (*detect)(prof_runtime_report *report);

    /* Optional. Runs in each serving thread before each request, until it returns nonzero. */
    uintptr_t (*find_thread_state)(void);

    /*
     * Sees each native frame, leaf first, before it is written: so what this appends to `walk->out`
     * shows as called by that frame. Returns true if it has moved `native->walker` to the next
     * frame itself. A walk may start again, with `state` zeroed and `out` empty.
     */
    bool (*visit)(prof_script_walk *walk, prof_native_frame *native);

    /* Optional. Runs after the last native frame, also if the walk stopped or could not start. */
    void (*finish)(prof_script_walk *walk);

    /*
     * Optional. Appends the frames of the suspended `script` of a prof_request_state, leaf first.
     * It runs in the script's own thread, with no `visit` or `finish`.
     */
    void (*visit_suspended)(prof_script_walk *walk, uintptr_t script);

    /* Optional. Returns the top of the runtime's own native stack that holds `sp`, or 0. */
    uintptr_t (*find_stack_top)(prof_script_walk *walk, uintptr_t sp);

    /* With find_stack_top. Returns the bytes below `sp` in that stack, or 0. Uses little stack. */
    size_t (*stack_room)(uintptr_t sp);
} prof_runtime;

/* Bytes in this process, which need not be readable. They end at a NUL, if they hold one. */
typedef struct {
    uintptr_t address;
    size_t length;
} prof_script_text;

#define PROF_SCRIPT_LITERAL(text) ((prof_script_text){(uintptr_t)(text), sizeof(text) - 1})

/*
 * A builtin has only a name, and so has the runtime's own work, such as "[Lua garbage collector]".
 * A function with only a file is named from its first line when a profile is rendered.
 */
typedef struct {
    prof_script_text file;  /* a path or a chunk's name; never source text */
    prof_script_text scope; /* shown as scope::name */
    prof_script_text name;
    uint32_t first_line; /* 0 for the body of a file */
} prof_script_function;

/*
 * Returns the frame for `line` of `function`, whose text it copies. `line` is 0 if unknown. Returns
 * PROF_FRAME_SCRIPT_UNREADABLE if the text cannot be read, and PROF_FRAME_LOST if there is no room.
 */
prof_frame prof_script_frame(prof_script_walk *walk, const prof_script_function *function,
                             uint32_t line);

/*
 * Copies `size` bytes at `address`, or returns false. It checks each page once a walk, so another
 * thread must not unmap it meanwhile. Another thread's memory is always copied by the kernel.
 */
bool prof_script_read(prof_script_walk *walk, uintptr_t address, void *out, size_t size);

/* Spares this walk the check of each page of a mapping that is only ever unmapped as a whole. */
void prof_script_check_mapping(prof_script_walk *walk, uintptr_t start, size_t size);

/* The same as prof_script_read, for an `address` that may be anyone's: the kernel copies. */
bool prof_script_read_guess(prof_script_walk *walk, uintptr_t address, void *out, size_t size);

#endif
