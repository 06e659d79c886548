/* On x86-64 the C frame is searched for above the stack pointer. */
#include "scripts/luajit/entry.h"

#include "base/memory.h"

#ifdef __x86_64__

/* The most that a trace and its exit handler keep below the C frame. */
#define TRACE_FRAME_SPAN 1408
#define C_FRAME_ALIGNMENT ((uintptr_t)16)
#define MAX_GUESSES 8

/* The exit handler saves 32 registers, and among them the stack pointer that is above them all. */
#define EXIT_STATE_SIZE 256
#define EXIT_STATE_SP 160

/* Reads only the native stack. */
static bool looks_like_c_frame(const prof_walker *walker, uintptr_t address)
{
    const prof_stack *stack = &walker->stack;
    uintptr_t thread = prof_lua_stack_word(walker, address + offsetof(prof_lua_c_frame, thread));
    uintptr_t previous =
        prof_lua_stack_word(walker, address + offsetof(prof_lua_c_frame, previous));

    return thread >= PROF_PAGE_SIZE && thread >> PROF_LUA_POINTER_BITS == 0 &&
           thread % PROF_LUA_SLOT == 0 && thread - stack->address >= stack->size &&
           (previous == 0 || (previous > address && previous - stack->address < stack->size)) &&
           prof_objects_may_hold(
               prof_lua_stack_word(walker, address + offsetof(prof_lua_c_frame, return_address)));
}

/* Finds the first C frame within `span` bytes above `sp`. */
static bool find_entry(prof_script_walk *walk, uintptr_t sp, size_t span, prof_lua_entry *entry)
{
    unsigned guesses = 0;

    for (uintptr_t address = (sp + C_FRAME_ALIGNMENT - 1) & -C_FRAME_ALIGNMENT;
         address - sp <= span && guesses < MAX_GUESSES; address += C_FRAME_ALIGNMENT) {
        if (looks_like_c_frame(entry->walker, address)) {
            guesses++;
            if (prof_lua_read_entry(walk, address, entry)) {
                return true;
            }
        }
    }
    return false;
}

static bool find_trace(prof_script_walk *walk, prof_lua_entry *entry, uintptr_t address)
{
    if (prof_lua_read_trace(walk, entry->thread.global, entry->state, address, &entry->trace)) {
        entry->trace_address = address;
    }
    return entry->trace_address != 0;
}

/* Generated code is LuaJIT's if it is the running trace, or keeps the register that traces keep. */
static bool enter_generated_code(prof_script_walk *walk, prof_lua_entry *entry)
{
    const prof_walker *walker = entry->walker;

    entry->mode = PROF_LUA_IN_TRACE;
    return find_entry(walk, walker->registers.value[PROF_SP], TRACE_FRAME_SPAN, entry) &&
           (find_trace(walk, entry, prof_walker_address(walker)) ||
            prof_lua_register(walker, PROF_LUA_DISPATCH_REGISTER) ==
                entry->thread.global + prof_luajit_layout.dispatch);
}

/* One unwinding rule covers all the assembly, and is wrong for its helpers and the exit handler. */
static bool enter_assembly(prof_script_walk *walk, prof_lua_entry *entry)
{
    const prof_walker *walker = entry->walker;
    uintptr_t sp = walker->registers.value[PROF_SP];

    if (!walker->interrupted) {
        bool is_leaving = prof_lua_stack_word(walker, sp + EXIT_STATE_SP) == sp + EXIT_STATE_SIZE;

        entry->mode = PROF_LUA_IN_INTERPRETER;
        if (find_entry(walk, sp, 0, entry)) {
            return true;
        }
        entry->mode = PROF_LUA_IN_EXIT;
        return is_leaving && find_entry(walk, sp + EXIT_STATE_SIZE, TRACE_FRAME_SPAN, entry);
    }
    if (!find_entry(walk, sp, TRACE_FRAME_SPAN, entry)) {
        return false;
    }
    if (entry->address - sp <= PROF_CALL_PUSHES) {
        entry->mode = PROF_LUA_IN_INTERPRETER;
    } else if (entry->trace_base != 0) {
        entry->mode = PROF_LUA_IN_TRACE;
        find_trace(walk, entry, prof_lua_stack_word(walker, sp) - 1);
    } else {
        /* Or else it is making or removing a C frame, and the one that was found is an older one.
         */
        entry->mode = PROF_LUA_IN_EXIT;
        return entry->state == PROF_LUA_LEAVING_TRACE;
    }
    return true;
}

bool prof_lua_find_entry(prof_script_walk *walk, bool is_assembly, prof_lua_entry *entry)
{
    return is_assembly ? enter_assembly(walk, entry) : enter_generated_code(walk, entry);
}

bool prof_lua_is_fetching(prof_script_walk *walk, uintptr_t address)
{
    /* mov (%rbx), %eax; movzbl %ah, %ecx; movzbl %al, %ebp; add $4, %rbx */
    static const char fetch[] = "\x8b\x03\x0f\xb6\xcc\x0f\xb6\xe8\x48\x83\xc3\x04";
    static const uint8_t starts[] = {0, 2, 5, 8};
    char code[sizeof(fetch) - 1];
    bool matches = false;

    if (PROF_LUA_READ(walk, address, &code)) {
        for (size_t i = 0; i < sizeof(starts); i++) {
            matches |= memcmp(code, fetch + starts[i], sizeof(code) - starts[i]) == 0;
        }
    }
    return matches;
}

void prof_lua_return_to_caller(prof_walker *walker, const prof_lua_entry *entry)
{
    const prof_lua_c_frame *frame = &entry->frame;
    prof_registers *registers = &walker->registers;
    uint64_t untouched = PROF_REGISTER_BIT(12) | PROF_REGISTER_BIT(13);
    uint64_t unknown = untouched & ~registers->known;

    if (entry->mode != PROF_LUA_IN_INTERPRETER) {
        registers->value[12] = frame->r12;
        registers->value[13] = prof_lua_stack_word(walker, entry->address - sizeof(uint64_t));
        unknown = 0;
    }
    prof_walker_place(walker, frame->return_address, entry->address + sizeof(*frame), false);
    registers->value[PROF_LUA_PC_REGISTER] = frame->rbx;
    registers->value[PROF_LUA_SPARE_REGISTER] = frame->rbp;
    registers->value[PROF_LUA_DISPATCH_REGISTER] = frame->r14;
    registers->value[15] = frame->r15;
    registers->known |= PROF_CALLEE_SAVED & ~unknown;
}

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define LONGEST_CODE 4

/* An instruction, and how many of `saved` are on the stack before it runs. */
typedef struct {
    char code[LONGEST_CODE + 1];
    uint8_t pushed;
} instruction;

static const unsigned saved[] = {PROF_LUA_SPARE_REGISTER, PROF_LUA_PC_REGISTER, 15, 14};

static const instruction in_interpreter[] = {
    {"\x55", 0},             /* push %rbp */
    {"\x53", 1},             /* push %rbx */
    {"\x41\x57", 2},         /* push %r15 */
    {"\x41\x56", 3},         /* push %r14 */
    {"\x48\x83\xec\x28", 4}, /* sub $40, %rsp */
    {"\x41\x5e", 4},         /* pop %r14 */
    {"\x41\x5f", 3},         /* pop %r15 */
    {"\x5b", 2},             /* pop %rbx */
    {"\x5d", 1},             /* pop %rbp */
    {"\xc3", 0},             /* ret */
    {"", 0},
};

static const instruction in_stub[] = {
    {"\xb0", 0},     /* mov $low, %al */
    {"\xeb", 0},     /* jmp */
    {"\x55", 0},     /* push %rbp */
    {"\xb4", 1},     /* mov $high, %ah */
    {"\x48\xbd", 1}, /* mov $global, %rbp */
    {"\xff\x25", 1}, /* jmp to the interpreter */
    {"", 0},
};

static const instruction *decode(prof_script_walk *walk, uintptr_t pc, const instruction *known)
{
    char code[2 * LONGEST_CODE];

    if (!PROF_LUA_READ(walk, pc, &code)) {
        return NULL;
    }
    const char *start = code + (memcmp(code, ENDBR64, LONGEST_CODE) == 0 ? LONGEST_CODE : 0);
    while (known->code[0] != '\0' && memcmp(start, known->code, strlen(known->code)) != 0) {
        known++;
    }
    return known->code[0] != '\0' ? known : NULL;
}

/* The stubs have a page of their own, which starts with the address that they jump to. */
static bool is_in_stub(prof_script_walk *walk, uintptr_t pc)
{
    uintptr_t target;

    return PROF_LUA_READ(walk, pc & -PROF_PAGE_SIZE, &target) && prof_lua_is_in_interpreter(target);
}

bool prof_lua_leave_partial_frame(prof_script_walk *walk, prof_native_frame *native)
{
    prof_walker *walker = native->walker;
    prof_registers *registers = &walker->registers;
    uint64_t known = registers->known & PROF_CALLEE_SAVED;
    uint64_t words[PROF_COUNT_OF(saved) + 1];

    if (!walker->interrupted || !(native->is_located || is_in_stub(walk, registers->pc))) {
        return false;
    }
    const instruction *next =
        decode(walk, registers->pc, native->is_located ? in_interpreter : in_stub);
    if (next == NULL) {
        return false;
    }
    size_t size = (next->pushed + 1U) * sizeof(*words);
    if (!prof_script_read(walk, registers->value[PROF_SP], words, size)) {
        return false;
    }
    prof_walker_place(walker, words[next->pushed], registers->value[PROF_SP] + size, false);
    for (size_t i = 0; i < next->pushed; i++) {
        registers->value[saved[i]] = words[next->pushed - 1 - i];
    }
    registers->known |= known;
    native->frame = native->is_located ? native->frame : PROF_FRAME_JIT_LUA;
    return true;
}

#endif
