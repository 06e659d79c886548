/*
 * Where LuaJIT 2.1 keeps what the reader needs, with 64-bit references. Offsets are in bytes.
 * Calibration finds those that differ between versions, and checks the others.
 */
#ifndef PROF_SCRIPTS_LUAJIT_LAYOUT_H
#define PROF_SCRIPTS_LUAJIT_LAYOUT_H

#include "scripts/runtime.h"

/* The type byte of a collected object. A value's top 17 bits are its complement. */
enum {
    PROF_LUA_STRING = 4,
    PROF_LUA_THREAD = 6,
    PROF_LUA_PROTOTYPE = 7,
    PROF_LUA_FUNCTION = 8,
    PROF_LUA_TRACE = 9,
};

#define PROF_LUA_POINTER_BITS 47
#define PROF_LUA_SLOT ((uintptr_t)8)
#define PROF_LUA_INSTRUCTION ((uintptr_t)4)

/* The comparisons and tests have the opcodes up to this one. A jump follows each. */
#define PROF_LUA_LAST_TEST 15

/* What the VM is doing, unless it is running the trace of that number. */
enum {
    PROF_LUA_INTERPRETING = -1,
    PROF_LUA_IN_C = -2,
    PROF_LUA_COLLECTING = -3,
    PROF_LUA_LEAVING_TRACE = -4,
    PROF_LUA_RECORDING = -5,
    PROF_LUA_ASSEMBLING = -7,
};

/* The status of a thread that is suspended. */
#define PROF_LUA_YIELDED 1

/* lua_State */
typedef struct {
    uint8_t header[9];
    uint8_t type;
    uint8_t id;
    uint8_t status;
    uintptr_t global;
    uintptr_t gray_list;
    uintptr_t base; /* stale while Lua code runs */
    uintptr_t top;
    uintptr_t last_slot;
    uintptr_t stack;
    uintptr_t upvalues;
    uintptr_t environment;
    uintptr_t c_frame; /* the innermost, with two flags in its low bits */
    uint32_t slots;
} prof_lua_thread;

/* GCfunc */
typedef struct {
    uint8_t header[9];
    uint8_t type;
    uint8_t id; /* 0 for Lua, 1 for C, and more for a builtin */
    uintptr_t environment;
    uintptr_t gray_list;
    uintptr_t bytecode;
} prof_lua_closure;

/* GCproto, which its bytecode follows. */
typedef struct {
    uint8_t header[9];
    uint8_t type;
    uint32_t length; /* in instructions */
    uint8_t constants[48];
    uintptr_t chunk_name;
    uint32_t first_line;
    uint32_t line_count;
    uintptr_t lines; /* of each instruction but the first, from first_line; 0 if stripped */
    uintptr_t variable_names[2];
} prof_lua_prototype;

/* GCstr, which its text follows. */
typedef struct {
    uint8_t header[9];
    uint8_t type;
    uint32_t hashes[2];
    uint32_t length;
} prof_lua_string;

#ifdef __x86_64__

/* The interpreter's frame on the native stack. Traces run below it. */
typedef struct {
    uint64_t r12;    /* while a trace runs; r13 is then in the word below */
    int32_t results; /* negative if the frame only guards a C function, and has no Lua frames */
    int32_t error_handler;
    uintptr_t thread;
    uintptr_t saved_pc;
    uintptr_t previous;
    uint64_t r14, r15, rbx, rbp;
    uintptr_t return_address;
} prof_lua_c_frame;

/* By their DWARF numbers. */
enum {
    PROF_LUA_BASE_REGISTER = 1,  /* rdx */
    PROF_LUA_PC_REGISTER = 3,    /* rbx */
    PROF_LUA_SPARE_REGISTER = 6, /* rbp, which keeps the base around some helpers */
    PROF_LUA_DISPATCH_REGISTER = 14,
};

#else

typedef struct {
    uintptr_t previous;
    uintptr_t saved_pc;
    uintptr_t thread;
    uint32_t temporaries[3];
    int32_t error_handler;
    int32_t results;
    uint64_t floating[8];
    uint64_t saved[10]; /* x28 down to x19 */
    uint64_t fp;
    uintptr_t return_address;
} prof_lua_c_frame;

enum {
    PROF_LUA_BASE_REGISTER = 19,
    PROF_LUA_PC_REGISTER = 21,
    PROF_LUA_SPARE_REGISTER = 19,    /* helpers preserve the base */
    PROF_LUA_DISPATCH_REGISTER = 22, /* the global state itself */
};

#endif

#define PROF_LUA_BUILTIN_NAME_SIZE 32

typedef struct {
    uintptr_t interpreter; /* its code, with the helpers that are written in assembly */
    size_t interpreter_size;

    /* In the global state. */
    size_t vm_state;
    size_t trace_base;
    size_t dispatch;       /* where the dispatch register points */
    _Atomic size_t traces; /* 0 until a sample has met a trace */

    uint8_t first_header; /* the opcodes from this one on begin a function */
    char builtins[UINT8_MAX + 1][PROF_LUA_BUILTIN_NAME_SIZE]; /* by id; empty if unknown */
} prof_lua_layout;

extern PROF_INTERNAL prof_lua_layout prof_luajit_layout;

/* Fills prof_luajit_layout and `report`, in a Lua state of its own. False if there is no LuaJIT. */
bool prof_luajit_calibrate(prof_runtime_report *report);

static inline bool prof_lua_is_in_interpreter(uintptr_t address)
{
    return address - prof_luajit_layout.interpreter < prof_luajit_layout.interpreter_size;
}

static inline uintptr_t prof_lua_c_frame_at(uintptr_t link)
{
    return link & ~(uintptr_t)3;
}

/* Returns the object that `value` refers to, or 0 if it has another `type`. */
static inline uintptr_t prof_lua_object_of(uint64_t value, unsigned type)
{
    return ~value >> PROF_LUA_POINTER_BITS == type
               ? value & ((UINT64_C(1) << PROF_LUA_POINTER_BITS) - 1)
               : 0;
}

#endif
