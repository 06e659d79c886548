/* LuaJIT's unwinding rule holds only while its C frame is whole. Signal-safe. */
#ifndef PROF_SCRIPTS_LUAJIT_PROLOGUE_H
#define PROF_SCRIPTS_LUAJIT_PROLOGUE_H

#include "scripts/runtime.h"

/*
 * Moves the walker of `native` to its caller, if it was interrupted while making or removing a C
 * frame, in the interpreter or in the stub of an FFI callback. False if it is anywhere else.
 */
bool prof_lua_leave_partial_frame(prof_script_walk *walk, prof_native_frame *native);

#endif
