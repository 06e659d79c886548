#include "scripts/luajit/traces.h"

#define MAX_TRACES 65536
#define MAX_LIST_OFFSET 3072 /* in the global state; near 1,100 in known versions */
#define MAX_INLINED 24
#define MAX_BRANCH_SEARCH 128
#define JUMP_BIAS 0x8000

/*
 * The IR is a trace's intermediate code. A link is the stack slot that says how a frame returns.
 * A snapshot's entry has a slot in its top byte, flags, and an index into the IR.
 */
#define ENTRY_IS_LINK 0x10000
#define FIRST_VARIABLE 0x8000 /* lower indices are constants, whose value is in the next cell */
#define IR_CELL ((uintptr_t)8)
#define IR_OPCODE 5
#define LAST_IR_COMPARISON 9

typedef struct {
    uintptr_t array;
    uint32_t first_free;
    uint32_t size;
} trace_list;

typedef struct {
    uint32_t first_entry;
    uint16_t first_ir;
    uint16_t code_offset; /* in units of PROF_CODE_ALIGNMENT */
    uint8_t slots[2];
    uint8_t entry_count; /* a word with the pc follows them */
} snapshot;

/* An inlined call. Besides the `slot` of its link, these are indices into the IR, or 0. */
typedef struct {
    uint16_t continuation_pc;
    uint16_t function;
    uint16_t link;
    uint16_t slot;
} inlined_call;

typedef struct {
    size_t depth;
    inlined_call calls[MAX_INLINED + 1]; /* from 1; [0] is set if the trace's base tail-called */
    uintptr_t pc;
    uint16_t first_ir;
} inlined_stack;

/* Reads trace `number` from the list at `address`. With `is_guess`, that may be no list. */
static bool read_listed(prof_script_walk *walk, uintptr_t address, int32_t number, bool is_guess,
                        prof_lua_trace *trace)
{
    trace_list list;
    uintptr_t entry;

    if (!PROF_LUA_READ(walk, address, &list) || list.size > MAX_TRACES ||
        (uint32_t)number >= list.size || list.first_free > list.size) {
        return false;
    }
    uintptr_t place = list.array + (size_t)number * sizeof(entry);
    return (is_guess ? PROF_LUA_GUESS(walk, place, &entry) && PROF_LUA_GUESS(walk, entry, trace)
                     : PROF_LUA_READ(walk, place, &entry) && PROF_LUA_READ(walk, entry, trace)) &&
           trace->type == PROF_LUA_TRACE && trace->number == number;
}

/*
 * Calibration cannot find the list of traces: it compiles nothing, since a server may forbid that.
 * So the first sample in a trace searches the global state for the list, and notes its offset.
 */
bool prof_lua_read_trace(prof_script_walk *walk, uintptr_t global, int32_t number,
                         uintptr_t address, prof_lua_trace *trace)
{
    prof_lua_layout *layout = &prof_luajit_layout;
    size_t known = layout->traces;

    if (number <= 0) {
        return false;
    }
    if (known != 0) {
        return read_listed(walk, global + known, number, false, trace) &&
               address - trace->code < trace->code_size;
    }
    for (size_t offset = layout->trace_base; offset < MAX_LIST_OFFSET; offset += sizeof(global)) {
        if (read_listed(walk, global + offset, number, true, trace) &&
            address - trace->code < trace->code_size) {
            layout->traces = offset;
            return true;
        }
    }
    return false;
}

static bool read_snapshot(prof_script_walk *walk, const prof_lua_trace *trace, size_t index,
                          snapshot *out)
{
    return index < trace->snapshot_count &&
           PROF_LUA_READ(walk, trace->snapshots + index * sizeof(*out), out);
}

/* Finds the last snapshot before `address`. Needs `code_offset`, which dates from March 2021. */
static bool find_snapshot(prof_script_walk *walk, const prof_lua_trace *trace, uintptr_t address,
                          size_t *index)
{
    snapshot each;

    if (!read_snapshot(walk, trace, 0, &each) || each.code_offset != 0) {
        return false;
    }
    *index = 0;
    for (size_t end = trace->snapshot_count; end - *index > 1;) {
        size_t middle = (*index + end) / 2;

        if (!read_snapshot(walk, trace, middle, &each)) {
            return false;
        }
        *(each.code_offset <= (address - trace->code) / PROF_CODE_ALIGNMENT ? index : &end) =
            middle;
    }
    return true;
}

/* Reads the inlined calls and the pc of snapshot `index`. */
static bool read_stack(prof_script_walk *walk, const prof_lua_trace *trace, size_t index,
                       inlined_stack *out)
{
    uint32_t entries[UINT8_MAX + 2];
    snapshot header;
    uint64_t last;

    if (!read_snapshot(walk, trace, index, &header) ||
        !prof_script_read(walk, trace->entries + header.first_entry * sizeof(*entries), entries,
                          header.entry_count * sizeof(*entries) + sizeof(last))) {
        return false;
    }
    memcpy(&last, entries + header.entry_count, sizeof(last));
    *out = (inlined_stack){.pc = (last >> 8) + PROF_LUA_INSTRUCTION, .first_ir = header.first_ir};

    for (size_t i = 0; i < header.entry_count; i++) {
        unsigned slot = entries[i] >> 24;

        if (!(entries[i] & ENTRY_IS_LINK)) {
            continue;
        }
        if (slot > 1 && ++out->depth > MAX_INLINED) {
            return false;
        }
        out->calls[out->depth] = (inlined_call){
            .continuation_pc = i >= 2 && entries[i - 2] >> 24 == slot - 2 ? entries[i - 2] : 0,
            .function = i >= 1 && entries[i - 1] >> 24 == slot - 1 ? entries[i - 1] : 0,
            .link = entries[i],
            .slot = slot,
        };
    }
    return true;
}

/* Returns the value of the IR's constant at `index`, or 0 if that is a variable or unreadable. */
static uint64_t constant(prof_script_walk *walk, const prof_lua_trace *trace, uint16_t index)
{
    uint64_t value;

    return index != 0 && index < FIRST_VARIABLE &&
                   PROF_LUA_READ(walk, trace->ir + (index + 1U) * IR_CELL, &value)
               ? value
               : 0;
}

/* Reads the function of `call`: from its closure if that is a constant, and else by its `pc`. */
static bool read_callee(prof_script_walk *walk, const prof_lua_trace *trace,
                        const inlined_call *call, uintptr_t pc, prof_lua_function *out)
{
    uintptr_t closure = constant(walk, trace, call->function);

    return closure != 0 ? prof_lua_read_function(walk, closure, out)
                        : prof_lua_find_function(walk, pc, out);
}

/*
 * Returns the pc to show for the snapshot of `stack`. A branch's snapshot holds the pc of the side
 * that the trace does not take, whose line may never run, so this searches back for the branch.
 */
static uintptr_t executed_pc(prof_script_walk *walk, const prof_lua_trace *trace,
                             const inlined_stack *stack)
{
    uintptr_t target = stack->pc - PROF_LUA_INSTRUCTION;
    uint8_t opcode;

    if (!PROF_LUA_READ(walk, trace->ir + stack->first_ir * IR_CELL + IR_OPCODE, &opcode) ||
        opcode > LAST_IR_COMPARISON) {
        return stack->pc;
    }
    for (uint32_t jumped = 0; jumped < MAX_BRANCH_SEARCH; jumped++) {
        uintptr_t jump = target - (jumped + 1) * PROF_LUA_INSTRUCTION;
        uint32_t code[2];

        if (!PROF_LUA_READ(walk, jump - PROF_LUA_INSTRUCTION, &code) ||
            (uint8_t)code[1] >= prof_luajit_layout.first_header) {
            break;
        }
        if ((uint8_t)code[0] <= PROF_LUA_LAST_TEST &&
            (jumped == 0 || code[1] >> 16 == JUMP_BIAS + jumped)) {
            return jump;
        }
    }
    return target; /* after the instruction that ends a loop, or at a function's start */
}

bool prof_lua_append_inlined(prof_script_walk *walk, const prof_lua_trace *trace, uintptr_t address,
                             prof_lua_cursor *cursor, prof_lua_function *top)
{
    inlined_stack before;
    inlined_stack after;
    size_t shared = 0;
    size_t index;

    if (!find_snapshot(walk, trace, address, &index) || !read_stack(walk, trace, index, &before)) {
        return false;
    }
    /* Show only the calls that both snapshots have: the others may not be running at `address`. */
    if (before.depth > 0 && read_stack(walk, trace, index + 1, &after)) {
        while (shared < before.depth && shared < after.depth &&
               before.calls[shared + 1].slot == after.calls[shared + 1].slot &&
               before.calls[shared + 1].link == after.calls[shared + 1].link &&
               before.calls[shared + 1].function == after.calls[shared + 1].function) {
            shared++;
        }
    }

    uintptr_t pc = executed_pc(walk, trace, &before);
    for (size_t depth = before.depth; depth > 0; depth--) {
        const inlined_call *call = &before.calls[depth];
        uint64_t link = constant(walk, trace, call->link);
        prof_lua_link_kind kind = prof_lua_kind_of(link);
        prof_lua_function callee;

        if (kind == PROF_LUA_VARARG) {
            continue;
        }
        if (depth <= shared && read_callee(walk, trace, call, pc, &callee)) {
            prof_lua_append_function(walk, &callee, pc);
        } else if (depth <= shared) {
            prof_frames_append(walk->out, PROF_FRAME_SCRIPT_UNREADABLE);
        }
        pc = kind == PROF_LUA_CALLED_BY_LUA  ? link
             : kind == PROF_LUA_CONTINUATION ? constant(walk, trace, call->continuation_pc)
                                             : 0;
    }
    if (before.calls[0].slot != 0 && read_callee(walk, trace, &before.calls[0], pc, top)) {
        cursor->pc = prof_lua_function_holds(top, pc) ? pc : 0;
        return true;
    }
    prof_lua_offer_pc(walk, cursor, pc);
    return false;
}
