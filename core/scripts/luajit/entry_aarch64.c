/* On arm64 the interpreter and the traces keep the frame pointer at the C frame's record. */
#include "scripts/luajit/entry.h"

#include "base/memory.h"

#ifdef __aarch64__

#define INSTRUCTION 4
#define FIRST_SAVED 19
#define LAST_SAVED 28

/* The exit handler saves 64 registers. The last is the stack pointer that is above them all. */
#define EXIT_STATE_SIZE 512

/* LuaJIT's default size for an area of machine code, which no trace spans. */
#define LONGEST_TRACE ((uintptr_t)64 << 10)
#define SEARCH_BLOCK ((uintptr_t)256)

static const uint32_t FETCH = 0xb84046b0;     /* ldr w16, [x21], #4 */
static const uint32_t EXIT_STUB = 0xf90003fe; /* str x30, [sp] */

/* Where the frame pointer is the caller's, and the link register holds the return address. */
static const struct {
    uint32_t instruction;
    bool has_room; /* the stack pointer is below the C frame */
} partial_frames[] = {
    {0xd503237f, false}, /* pacibsp */
    {0xd10343ff, false}, /* sub sp, sp, #208 */
    {0xa90c7bfd, true},  /* stp x29, x30, [sp, #192] */
    {0x910303fd, true},  /* add x29, sp, #192 */
    {0x910343ff, true},  /* add sp, sp, #208 */
    {0xd65f03c0, false}, /* ret */
    {0xd65f0fff, false}, /* retab */
};

static uint32_t instruction_at(prof_script_walk *walk, uintptr_t address)
{
    uint32_t word;

    return PROF_LUA_READ(walk, address, &word) ? word : 0;
}

/*
 * A trace does not tell the VM its number. Its code is followed by an exit stub, whose third
 * instruction is `mov w0, #number`. Returns 0 if none is found.
 */
static int32_t trace_number(prof_script_walk *walk, uintptr_t address)
{
    uint32_t block[SEARCH_BLOCK / INSTRUCTION];

    for (uintptr_t at = address & -(uintptr_t)INSTRUCTION; at < address + LONGEST_TRACE;) {
        size_t size = SEARCH_BLOCK - at % SEARCH_BLOCK;

        if (!prof_script_read(walk, at, block, size)) {
            break;
        }
        for (size_t i = 0; i < size / INSTRUCTION; i++, at += INSTRUCTION) {
            uint32_t move = block[i] == EXIT_STUB ? instruction_at(walk, at + 2 * INSTRUCTION) : 0;

            if ((move & 0xffe0001f) == 0x52800000) {
                return (int32_t)(move >> 5 & 0xffff);
            }
        }
    }
    return 0;
}

static void enter_trace(prof_script_walk *walk, prof_lua_entry *entry, uintptr_t address)
{
    entry->mode = PROF_LUA_IN_TRACE;
    if (!prof_lua_is_in_interpreter(address) &&
        prof_lua_read_trace(walk, entry->thread.global, trace_number(walk, address), address,
                            &entry->trace)) {
        entry->trace_address = address;
    }
}

bool prof_lua_find_entry(prof_script_walk *walk, bool is_assembly, prof_lua_entry *entry)
{
    const prof_walker *walker = entry->walker;
    uintptr_t sp = walker->registers.value[PROF_SP];
    uintptr_t address = prof_lua_register(walker, PROF_FP) - offsetof(prof_lua_c_frame, fp);

    if (address < sp ||
        prof_lua_stack_word(walker, address + offsetof(prof_lua_c_frame, thread)) == 0 ||
        !prof_lua_read_entry(walk, address, entry)) {
        return false;
    }
    uintptr_t above = sp + EXIT_STATE_SIZE;

    if (!is_assembly) {
        if (entry->trace_base == 0) {
            return false;
        }
        enter_trace(walk, entry, prof_walker_address(walker));
    } else if (walker->interrupted && entry->trace_base != 0) {
        /* In a helper that a trace has called, or on the way into a trace or out of it. */
        enter_trace(walk, entry, address != sp ? prof_lua_register(walker, PROF_RA) - 1 : 0);
    } else if (above < address && prof_lua_stack_word(walker, above - sizeof(sp)) == above) {
        entry->mode = PROF_LUA_IN_EXIT;
    } else {
        /* Below the C frame, it is making or removing a newer one. */
        entry->mode = PROF_LUA_IN_INTERPRETER;
        return address == sp || !walker->interrupted;
    }
    return true;
}

bool prof_lua_is_fetching(prof_script_walk *walk, uintptr_t address)
{
    return instruction_at(walk, address) == FETCH;
}

void prof_lua_return_to_caller(prof_walker *walker, const prof_lua_entry *entry)
{
    const prof_lua_c_frame *frame = &entry->frame;
    prof_registers *registers = &walker->registers;

    prof_walker_place(walker, prof_strip_signature(frame->return_address),
                      entry->address + sizeof(*frame), false);
    for (unsigned number = FIRST_SAVED; number <= LAST_SAVED; number++) {
        registers->value[number] = frame->saved[LAST_SAVED - number];
    }
    registers->value[PROF_FP] = frame->fp;
    registers->known |= PROF_CALLEE_SAVED;
}

bool prof_lua_leave_partial_frame(prof_script_walk *walk, prof_native_frame *native)
{
    prof_walker *walker = native->walker;
    prof_registers *registers = &walker->registers;
    uint64_t known = registers->known & PROF_CALLEE_SAVED;

    if (!walker->interrupted || !native->is_located ||
        !prof_register_is_known(registers, PROF_RA)) {
        return false;
    }
    uint32_t next = instruction_at(walk, registers->pc);

    for (size_t i = 0; i < PROF_COUNT_OF(partial_frames); i++) {
        if (partial_frames[i].instruction == next) {
            size_t room = partial_frames[i].has_room ? sizeof(prof_lua_c_frame) : 0;

            prof_walker_place(walker, prof_strip_signature(registers->value[PROF_RA]),
                              registers->value[PROF_SP] + room, false);
            registers->known |= known;
            return true;
        }
    }
    return false;
}

#endif
