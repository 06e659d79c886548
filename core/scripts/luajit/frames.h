/*
 * Reads the frames on a Lua thread's stack. Signal-safe.
 *
 * A frame's function is two slots below its base, and its link one. A link is the caller's pc, or
 * else the distance to the caller's base with a kind in its low bits.
 */
#ifndef PROF_SCRIPTS_LUAJIT_FRAMES_H
#define PROF_SCRIPTS_LUAJIT_FRAMES_H

#include "scripts/luajit/layout.h"

#define PROF_LUA_READ(walk, address, out) prof_script_read(walk, address, out, sizeof(*(out)))
#define PROF_LUA_GUESS(walk, address, out)                                                         \
    prof_script_read_guess(walk, address, out, sizeof(*(out)))

typedef enum {
    PROF_LUA_CALLED_BY_LUA,
    PROF_LUA_CALLED_BY_C,
    PROF_LUA_CONTINUATION, /* a metamethod, an FFI callback, or a builtin between two traces */
    PROF_LUA_VARARG,       /* the frame below has the same function */
    PROF_LUA_PROTECTED,
} prof_lua_link_kind;

typedef struct {
    uint8_t id;         /* as in prof_lua_closure */
    uintptr_t bytecode; /* this and the prototype only if the id is 0 */
    prof_lua_prototype prototype;
} prof_lua_function;

/* A frame in a thread's stack. Every pc here is the address after the running instruction. */
typedef struct {
    uintptr_t stack;
    uintptr_t stack_end;
    uintptr_t base; /* 0 if it is lost */
    uintptr_t pc;   /* 0 if unknown */
} prof_lua_cursor;

prof_lua_link_kind prof_lua_kind_of(uint64_t link);

/* Reads the function at `closure`. False if there is none. */
bool prof_lua_read_function(prof_script_walk *walk, uintptr_t closure, prof_lua_function *out);

/* Finds the Lua function whose bytecode holds `pc`. */
bool prof_lua_find_function(prof_script_walk *walk, uintptr_t pc, prof_lua_function *out);

/* Tells whether `function` is in Lua, and its bytecode holds `pc`. */
bool prof_lua_function_holds(const prof_lua_function *function, uintptr_t pc);

/* Appends the frame for `pc` in `function`. A C function has its native frame instead. */
void prof_lua_append_function(prof_script_walk *walk, const prof_lua_function *function,
                              uintptr_t pc);

/*
 * Tells whether `cursor`, whose base may be anything, is at a frame that holds its pc and links to
 * a caller.
 */
bool prof_lua_is_frame(prof_script_walk *walk, const prof_lua_cursor *cursor);

/* Moves `cursor` to the caller that `link`, which may be anything, names. False if it cannot. */
bool prof_lua_follow_guess(prof_script_walk *walk, prof_lua_cursor *cursor, uint64_t link);

/* Gives `cursor` the pc `candidate`, if it has none and its function holds that. */
void prof_lua_offer_pc(prof_script_walk *walk, prof_lua_cursor *cursor, uintptr_t candidate);

/*
 * Appends frames from `cursor` to the first that C has called, or with `takes_all` to the last, and
 * leaves `cursor` below them. Unless `top` is NULL, it has replaced the first frame's function.
 */
void prof_lua_append_frames(prof_script_walk *walk, prof_lua_cursor *cursor,
                            const prof_lua_function *top, bool takes_all);

#endif
