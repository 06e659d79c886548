/*
 * Reads LuaJIT's compiled traces. Signal-safe. Calls that a trace has inlined are not on the Lua
 * stack, but in its snapshots: the states that it restores when a guard fails.
 */
#ifndef PROF_SCRIPTS_LUAJIT_TRACES_H
#define PROF_SCRIPTS_LUAJIT_TRACES_H

#include "scripts/luajit/frames.h"

/* GCtrace */
typedef struct {
    uint8_t header[9];
    uint8_t type;
    uint16_t snapshot_count;
    uint8_t lists[20];
    uintptr_t ir;
    uint64_t sizes;
    uintptr_t snapshots;
    uintptr_t entries;
    uint8_t start[20];
    uint32_t code_size;
    uintptr_t code;
    uint64_t loop;
    uint16_t number;
} prof_lua_trace;

/* Reads trace `number` of the state `global`. False unless its code holds `address`. */
bool prof_lua_read_trace(prof_script_walk *walk, uintptr_t global, int32_t number,
                         uintptr_t address, prof_lua_trace *trace);

/*
 * Appends the calls that are inlined at `address` in `trace`, and gives `cursor`, which is at the
 * trace's base, its pc. Returns true if a tail call has replaced that frame's function by `top`.
 */
bool prof_lua_append_inlined(prof_script_walk *walk, const prof_lua_trace *trace, uintptr_t address,
                             prof_lua_cursor *cursor, prof_lua_function *top);

#endif
