/* The reader of LuaJIT's stacks. */
#ifndef PROF_SCRIPTS_LUAJIT_LUAJIT_H
#define PROF_SCRIPTS_LUAJIT_LUAJIT_H

#include "scripts/runtime.h"

extern PROF_INTERNAL const prof_runtime prof_luajit_runtime;

#endif
