/*
 * Samples the objects in LuaJIT's heaps, in place of the arenas that hold them. Garbage looks like
 * a leak until it is collected, so a sample is undecided, and recorded as freed, until it has
 * survived a collection. The collector is only watched: to drive it would run the scripts'
 * finalizers outside their requests, restart one that a script has stopped, and hold the loop.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_LUA_H
#define PROF_ENGINES_HEAP_BUILTIN_LUA_H

#include "capture/records.h"
#include "unwind/image.h"

/* Tells whether the heaps of the LuaJIT in `library` can be sampled. Call it before its hooks. */
bool prof_lua_prepare(const prof_image *library);

/* Tells whether that has succeeded, and no state has been met since that could not be sampled. */
bool prof_lua_is_sampled(void);

/* Records the samples of `capture` that have survived as live. Returns the undecided bytes. */
int64_t prof_lua_count_survivors(prof_capture *capture);

/* These find the states: each is met by the thread that runs it, and while it is open. */
void *prof_hook_luaL_newstate(void);
int prof_hook_lua_resume(void *state, int arguments);
int prof_hook_lua_pcall(void *state, int arguments, int results, int handler);

#endif
