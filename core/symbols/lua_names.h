/* A Lua function has no name of its own, so it gets the one on the line that defines it. */
#ifndef PROF_SYMBOLS_LUA_NAMES_H
#define PROF_SYMBOLS_LUA_NAMES_H

#include "profile/profile.h"

/*
 * Names the Lua functions of `profile` from their files, but only from those that have not changed
 * since `loaded_unix_ns`; a note counts the others. False when out of memory.
 */
bool prof_name_lua_functions(prof_profile *profile, int64_t loaded_unix_ns);

#endif
