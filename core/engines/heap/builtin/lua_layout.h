/* Where LuaJIT keeps its allocator and its collector's progress. They differ between builds. */
#ifndef PROF_ENGINES_HEAP_BUILTIN_LUA_LAYOUT_H
#define PROF_ENGINES_HEAP_BUILTIN_LUA_LAYOUT_H

#include "unwind/image.h"

/* lua_Alloc. `arena` is the state's own, and so tells states apart. */
typedef void *prof_lua_allocate(void *arena, void *block, size_t old_size, size_t size);

typedef struct {
    uint8_t white; /* changes when a collection has marked all that is reachable */
    uint8_t step;
} prof_lua_phase;

/* A part of the global state, with 64-bit references. */
typedef struct {
    prof_lua_allocate *allocate;
    void *arena;
    uint64_t total;
    uint64_t threshold;
    prof_lua_phase phase;
} prof_lua_memory;

/* Another part: the table in which all strings are interned. */
typedef struct {
    void *chains;
    uint32_t mask;
    uint32_t count;
} prof_lua_strings;

typedef struct {
    prof_lua_allocate *allocate; /* LuaJIT's own */
    size_t memory;               /* offsets in the global state */
    size_t strings;
} prof_lua_layout;

/* Returns the global state that the coroutine `state` belongs to. */
static inline char *prof_lua_global(void *state)
{
    return ((char **)state)[2];
}

static inline bool prof_lua_is_sweeping(prof_lua_phase phase)
{
    return phase.step == 3 || phase.step == 4;
}

/* lua_close sets both whites before it frees every object. */
static inline bool prof_lua_is_closing(prof_lua_phase phase)
{
    return (phase.white & 3) == 3;
}

/* Fills `layout` from a scratch state of `library`. False unless all of the above holds there. */
bool prof_lua_calibrate(const prof_image *library, prof_lua_layout *layout);

#endif
