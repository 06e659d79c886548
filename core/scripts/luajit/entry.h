/*
 * Finds the VM's C frame from a native frame. Signal-safe. Each processor has a file that defines
 * the functions after prof_lua_read_entry.
 */
#ifndef PROF_SCRIPTS_LUAJIT_ENTRY_H
#define PROF_SCRIPTS_LUAJIT_ENTRY_H

#include "scripts/luajit/traces.h"

/* One entry from C into the VM, as one native frame sees it. */
typedef struct {
    const prof_walker *walker;
    uintptr_t address; /* of the C frame */
    prof_lua_c_frame frame;
    prof_lua_thread thread;
    int32_t state;
    uintptr_t trace_base;

    enum {
        PROF_LUA_IN_INTERPRETER,
        PROF_LUA_IN_TRACE,
        PROF_LUA_IN_EXIT
    } mode;
    uintptr_t trace_address; /* nonzero if `trace` holds it */
    prof_lua_trace trace;
} prof_lua_entry;

/* Returns 0 if the register is unknown. */
static inline uint64_t prof_lua_register(const prof_walker *walker, unsigned number)
{
    return prof_register_is_known(&walker->registers, number) ? walker->registers.value[number] : 0;
}

/* Returns 0 if `address` is not in the native stack. */
static inline uint64_t prof_lua_stack_word(const prof_walker *walker, uintptr_t address)
{
    uint64_t word = 0;

    prof_stack_read(&walker->stack, address, &word);
    return word;
}

/* Reads the C frame at `address` and its thread. False unless the thread lists that frame. */
bool prof_lua_read_entry(prof_script_walk *walk, uintptr_t address, prof_lua_entry *entry);

/* Fills `entry` from its walker, which is in LuaJIT's assembly or else in generated code. */
bool prof_lua_find_entry(prof_script_walk *walk, bool is_assembly, prof_lua_entry *entry);

/*
 * Tells whether the interpreter at `address` has yet to advance its pc past the next instruction.
 * After a jump, the instruction before that one may never run.
 */
bool prof_lua_is_fetching(prof_script_walk *walk, uintptr_t address);

/* Moves `walker` above the C frame. nginx's adapter finds the request in the restored registers. */
void prof_lua_return_to_caller(prof_walker *walker, const prof_lua_entry *entry);

/*
 * Moves the walker of `native` to its caller, if it was interrupted while making or removing a C
 * frame, where LuaJIT's unwinding rule does not hold. False if it is anywhere else.
 */
bool prof_lua_leave_partial_frame(prof_script_walk *walk, prof_native_frame *native);

#endif
