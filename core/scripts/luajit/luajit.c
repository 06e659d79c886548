/*
 * Puts LuaJIT's frames among the native ones. Each entry from C into the VM has a C frame on the
 * native stack, which names its Lua thread, and the thread lists its C frames. A C frame is
 * believed only if both agree, so nothing is remembered between samples and any state may be
 * closed.
 */
#include "scripts/luajit/luajit.h"

#include "scripts/luajit/entry.h"

#define MAX_THREADS 8

typedef struct {
    uintptr_t thread;
    prof_lua_cursor cursor; /* at the first frame that is not yet written */
} thread_place;

typedef struct {
    size_t threads_met;
    thread_place places[MAX_THREADS];
} walk_state;

_Static_assert(sizeof(walk_state) <= PROF_SCRIPT_STATE_SIZE, "the state must fit");

static bool try_frame(prof_script_walk *walk, prof_lua_cursor *cursor, uintptr_t base, uintptr_t pc)
{
    cursor->base = base;
    cursor->pc = pc;
    return prof_lua_is_frame(walk, cursor);
}

/* Halfway through a call or a return, a frame is incomplete and the pc register holds its link. */
static bool try_caller(prof_script_walk *walk, prof_lua_cursor *cursor, uintptr_t base,
                       uintptr_t link)
{
    cursor->base = base;
    return prof_lua_follow_guess(walk, cursor, link) && prof_lua_is_frame(walk, cursor);
}

/* The interpreter keeps its base in a register, and stores it only before it calls most helpers. */
static bool find_top(prof_script_walk *walk, const prof_lua_entry *entry, prof_lua_cursor *cursor)
{
    const prof_walker *walker = entry->walker;
    uintptr_t pc = prof_lua_register(walker, PROF_LUA_PC_REGISTER);

    if (entry->mode != PROF_LUA_IN_INTERPRETER) {
        cursor->base = entry->trace_base != 0 ? entry->trace_base : entry->thread.base;
        cursor->pc = 0;
        return true;
    }
    uintptr_t spare = prof_lua_register(walker, PROF_LUA_SPARE_REGISTER);
    uintptr_t stored = entry->thread.base;

    /* A C function's base is stored, and an error moves it while the register stays. */
    if (!walker->interrupted) {
        return (entry->state != PROF_LUA_IN_C && try_frame(walk, cursor, spare, pc)) ||
               try_frame(walk, cursor, stored, pc) || try_frame(walk, cursor, stored, 0) ||
               try_caller(walk, cursor, stored, pc);
    }
    uintptr_t base = prof_lua_register(walker, PROF_LUA_BASE_REGISTER);
    uintptr_t running =
        prof_lua_is_fetching(walk, walker->registers.pc) ? pc + PROF_LUA_INSTRUCTION : pc;

    /* A return to C computes the caller's base in the pc register. */
    return try_frame(walk, cursor, base, running) || try_caller(walk, cursor, base, pc) ||
           (entry->state == PROF_LUA_IN_C && try_frame(walk, cursor, pc, 0)) ||
           try_frame(walk, cursor, base, 0) || try_frame(walk, cursor, spare, pc) ||
           try_frame(walk, cursor, stored, pc) ||
           (entry->state == PROF_LUA_IN_C && try_frame(walk, cursor, stored, 0));
}

/* Returns where the walk is in the entry's thread. */
static prof_lua_cursor *cursor_of(prof_script_walk *walk, const prof_lua_entry *entry)
{
    walk_state *state = walk->state;

    for (size_t i = 0; i < MAX_THREADS; i++) {
        if (state->places[i].thread == entry->frame.thread) {
            return &state->places[i].cursor;
        }
    }
    thread_place *place = &state->places[state->threads_met++ % MAX_THREADS];

    place->thread = entry->frame.thread;
    place->cursor.stack = entry->thread.stack;
    place->cursor.stack_end = entry->thread.stack + entry->thread.slots * PROF_LUA_SLOT;
    if (!find_top(walk, entry, &place->cursor)) {
        place->cursor.base = 0;
    }
    return &place->cursor;
}

static void append_activity(prof_script_walk *walk, const prof_lua_entry *entry)
{
    prof_script_function activity = {0};

    if (entry->state == PROF_LUA_COLLECTING) {
        activity.name = PROF_SCRIPT_LITERAL("[Lua garbage collector]");
    } else if (entry->state <= PROF_LUA_RECORDING && entry->state >= PROF_LUA_ASSEMBLING &&
               !entry->walker->interrupted) {
        activity.name = PROF_SCRIPT_LITERAL("[Lua trace compiler]");
    } else if (entry->mode == PROF_LUA_IN_EXIT) {
        activity.name = PROF_SCRIPT_LITERAL("[Lua trace exit]");
    } else {
        return;
    }
    prof_frames_append(walk->out, prof_script_frame(walk, &activity, 0));
}

static void append_share(prof_script_walk *walk, const prof_lua_entry *entry)
{
    prof_lua_cursor *cursor = cursor_of(walk, entry);
    prof_lua_function top;
    bool has_top = false;

    if (entry->mode == PROF_LUA_IN_INTERPRETER) {
        uintptr_t pc = prof_lua_register(entry->walker, PROF_LUA_PC_REGISTER);

        prof_lua_offer_pc(walk, cursor, pc != 0 ? pc : entry->frame.saved_pc);
    } else if (entry->trace_address != 0 && entry->trace_base != 0 && cursor->base != 0) {
        has_top = prof_lua_append_inlined(walk, &entry->trace, entry->trace_address, cursor, &top);
    }
    prof_lua_append_frames(walk, cursor, has_top ? &top : NULL, entry->frame.previous == 0);
}

/* Not inlined, so that other frames do not pay for its locals. */
__attribute__((noinline)) static bool visit_vm(prof_script_walk *walk, prof_native_frame *native)
{
    const walk_state *state = walk->state;
    prof_lua_entry entry = {.walker = native->walker};

    if (!prof_lua_find_entry(walk, native->is_located, &entry)) {
        return prof_lua_leave_partial_frame(walk, native);
    }
    if (entry.frame.results >= 0 && entry.thread.stack != 0) {
        if (state->threads_met == 0) {
            append_activity(walk, &entry);
        }
        /* The VM's code is the callee, so that a function's samples stay together in any mode. */
        prof_frames_append(walk->out, native->is_located ? native->frame : PROF_FRAME_JIT_LUA);
        native->frame = 0;
        append_share(walk, &entry);
    }
    prof_lua_return_to_caller(native->walker, &entry);
    return true;
}

static bool visit_lua(prof_script_walk *walk, prof_native_frame *native)
{
    return (!native->is_located ||
            prof_lua_is_in_interpreter(prof_walker_address(native->walker))) &&
           visit_vm(walk, native);
}

/* A thread stores its base as it yields, so its top frame is the function that yielded. */
static void visit_suspended(prof_script_walk *walk, uintptr_t script)
{
    prof_lua_thread thread;

    if (PROF_LUA_READ(walk, script, &thread) && thread.type == PROF_LUA_THREAD &&
        thread.status == PROF_LUA_YIELDED) {
        prof_lua_cursor cursor = {
            .stack = thread.stack,
            .stack_end = thread.stack + thread.slots * PROF_LUA_SLOT,
            .base = thread.base,
        };

        prof_lua_append_frames(walk, &cursor, NULL, true);
    }
}

const prof_runtime prof_luajit_runtime = {
    .name = "LuaJIT",
    .language = "lua",
    .detect = prof_luajit_calibrate,
    .visit = visit_lua,
    .visit_suspended = visit_suspended,
};
