/*
 * Puts LuaJIT's frames among the native ones. Each entry from C into the VM has a C frame on the
 * native stack, which names its Lua thread, and the thread lists its C frames. A C frame is
 * believed only if both agree, so nothing is remembered between samples and any state may be
 * closed.
 */
#include "scripts/luajit/luajit.h"

#include "scripts/luajit/prologue.h"
#include "scripts/luajit/traces.h"

/* The most that a trace and its exit handler keep below the C frame. */
#define TRACE_FRAME_SPAN 1408
#define C_FRAME_ALIGNMENT ((uintptr_t)16)
#define MAX_GUESSES 8
#define MAX_THREADS 8

/* The exit handler saves 32 registers, and among them the stack pointer that is above them all. */
#define EXIT_STATE_SIZE 256
#define EXIT_STATE_SP 160

typedef struct {
    uintptr_t thread;
    prof_lua_cursor cursor; /* at the first frame that is not yet written */
} thread_place;

typedef struct {
    size_t threads_met;
    thread_place places[MAX_THREADS];
} walk_state;

_Static_assert(sizeof(walk_state) <= PROF_SCRIPT_STATE_SIZE, "the state must fit");

/* The VM as one native frame sees it. */
typedef struct {
    const prof_walker *walker;
    uintptr_t address; /* of the C frame */
    prof_lua_c_frame frame;
    prof_lua_thread thread;
    int32_t state;
    uintptr_t trace_base;

    enum {
        INTERPRETING,
        IN_TRACE,
        LEAVING_TRACE
    } mode;
    uintptr_t trace_address; /* nonzero if `trace` holds it */
    prof_lua_trace trace;
} vm_entry;

static uint64_t known_register(const prof_walker *walker, unsigned number)
{
    return prof_register_is_known(&walker->registers, number) ? walker->registers.value[number] : 0;
}

static uint64_t stack_word(const prof_walker *walker, uintptr_t address)
{
    uint64_t word = 0;

    prof_stack_read(&walker->stack, address, &word);
    return word;
}

/* Reads only the native stack. */
static bool looks_like_c_frame(const prof_walker *walker, uintptr_t address)
{
    const prof_stack *stack = &walker->stack;
    uintptr_t thread = stack_word(walker, address + offsetof(prof_lua_c_frame, thread));
    uintptr_t previous = stack_word(walker, address + offsetof(prof_lua_c_frame, previous));

    return thread >= PROF_PAGE_SIZE && thread >> PROF_LUA_POINTER_BITS == 0 &&
           thread % PROF_LUA_SLOT == 0 && thread - stack->address >= stack->size &&
           (previous == 0 || (previous > address && previous - stack->address < stack->size)) &&
           prof_objects_may_hold(
               stack_word(walker, address + offsetof(prof_lua_c_frame, return_address)));
}

static bool read_entry(prof_script_walk *walk, uintptr_t address, vm_entry *entry)
{
    if (!PROF_LUA_READ(walk, address, &entry->frame) ||
        !PROF_LUA_GUESS(walk, entry->frame.thread, &entry->thread) ||
        entry->thread.type != PROF_LUA_THREAD) {
        return false;
    }
    uintptr_t listed = prof_lua_c_frame_at(entry->thread.c_frame);
    for (uintptr_t last = 0; last < listed && listed < address;) {
        last = listed;
        listed = prof_lua_c_frame_at(
            stack_word(entry->walker, listed + offsetof(prof_lua_c_frame, previous)));
    }
    entry->address = address;
    return listed == address &&
           PROF_LUA_READ(walk, entry->thread.global + prof_luajit_layout.vm_state, &entry->state) &&
           PROF_LUA_READ(walk, entry->thread.global + prof_luajit_layout.trace_base,
                         &entry->trace_base);
}

/* Finds the first C frame within `span` bytes above `sp`. */
static bool find_entry(prof_script_walk *walk, uintptr_t sp, size_t span, vm_entry *entry)
{
    unsigned guesses = 0;

    for (uintptr_t address = (sp + C_FRAME_ALIGNMENT - 1) & -C_FRAME_ALIGNMENT;
         address - sp <= span && guesses < MAX_GUESSES; address += C_FRAME_ALIGNMENT) {
        if (looks_like_c_frame(entry->walker, address)) {
            guesses++;
            if (read_entry(walk, address, entry)) {
                return true;
            }
        }
    }
    return false;
}

static bool find_trace(prof_script_walk *walk, vm_entry *entry, uintptr_t address)
{
    if (prof_lua_read_trace(walk, entry->thread.global, entry->state, address, &entry->trace)) {
        entry->trace_address = address;
    }
    return entry->trace_address != 0;
}

/* Generated code is LuaJIT's if it is the running trace, or keeps the register that traces keep. */
static bool enter_generated_code(prof_script_walk *walk, vm_entry *entry)
{
    const prof_walker *walker = entry->walker;

    entry->mode = IN_TRACE;
    return find_entry(walk, walker->registers.value[PROF_SP], TRACE_FRAME_SPAN, entry) &&
           (find_trace(walk, entry, prof_walker_address(walker)) ||
            known_register(walker, PROF_LUA_DISPATCH_REGISTER) ==
                entry->thread.global + prof_luajit_layout.dispatch);
}

/* One unwinding rule covers all the assembly, and is wrong for its helpers and the exit handler. */
static bool enter_assembly(prof_script_walk *walk, vm_entry *entry)
{
    const prof_walker *walker = entry->walker;
    uintptr_t sp = walker->registers.value[PROF_SP];

    if (!walker->interrupted) {
        bool is_leaving = stack_word(walker, sp + EXIT_STATE_SP) == sp + EXIT_STATE_SIZE;

        entry->mode = INTERPRETING;
        if (find_entry(walk, sp, 0, entry)) {
            return true;
        }
        entry->mode = LEAVING_TRACE;
        return is_leaving && find_entry(walk, sp + EXIT_STATE_SIZE, TRACE_FRAME_SPAN, entry);
    }
    if (!find_entry(walk, sp, TRACE_FRAME_SPAN, entry)) {
        return false;
    }
    if (entry->address - sp <= PROF_CALL_PUSHES) {
        entry->mode = INTERPRETING;
    } else if (entry->trace_base != 0) {
        entry->mode = IN_TRACE;
        find_trace(walk, entry, stack_word(walker, sp) - 1);
    } else {
        /* Or else it is making or removing a C frame, and the one that was found is an older one.
         */
        entry->mode = LEAVING_TRACE;
        return entry->state == PROF_LUA_LEAVING_TRACE;
    }
    return true;
}

static bool try_frame(prof_script_walk *walk, prof_lua_cursor *cursor, uintptr_t base, uintptr_t pc)
{
    cursor->base = base;
    cursor->pc = pc;
    return prof_lua_is_frame(walk, cursor);
}

/* Halfway through a call or a return, a frame is incomplete and the pc register holds its link. */
static bool try_caller(prof_script_walk *walk, prof_lua_cursor *cursor, uintptr_t base,
                       uintptr_t link)
{
    cursor->base = base;
    return prof_lua_follow_guess(walk, cursor, link) && prof_lua_is_frame(walk, cursor);
}

/*
 * Tells whether the interpreter at `address` has yet to advance its pc past the next instruction.
 * After a jump, the instruction before that one may never run.
 */
static bool is_fetching(prof_script_walk *walk, uintptr_t address)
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

/* The interpreter keeps its base in a register, and stores it only before it calls most helpers. */
static bool find_top(prof_script_walk *walk, const vm_entry *entry, prof_lua_cursor *cursor)
{
    const prof_walker *walker = entry->walker;
    uintptr_t pc = known_register(walker, PROF_LUA_PC_REGISTER);

    if (entry->mode != INTERPRETING) {
        cursor->base = entry->trace_base != 0 ? entry->trace_base : entry->thread.base;
        cursor->pc = 0;
        return true;
    }
    uintptr_t spare = known_register(walker, PROF_LUA_SPARE_REGISTER);
    uintptr_t stored = entry->thread.base;

    if (!walker->interrupted) {
        return try_frame(walk, cursor, spare, pc) || try_frame(walk, cursor, stored, pc) ||
               try_frame(walk, cursor, stored, 0) || try_caller(walk, cursor, stored, pc);
    }
    uintptr_t base = known_register(walker, PROF_LUA_BASE_REGISTER);
    uintptr_t running = is_fetching(walk, walker->registers.pc) ? pc + PROF_LUA_INSTRUCTION : pc;

    /* A return to C computes the caller's base in the pc register. */
    return try_frame(walk, cursor, base, running) || try_caller(walk, cursor, base, pc) ||
           (entry->state == PROF_LUA_IN_C && try_frame(walk, cursor, pc, 0)) ||
           try_frame(walk, cursor, base, 0) || try_frame(walk, cursor, spare, pc) ||
           try_frame(walk, cursor, stored, pc) ||
           (entry->state == PROF_LUA_IN_C && try_frame(walk, cursor, stored, 0));
}

/* Returns where the walk is in the entry's thread. */
static prof_lua_cursor *cursor_of(prof_script_walk *walk, const vm_entry *entry)
{
    walk_state *state = walk->state;

    for (size_t i = 0; i < MAX_THREADS; i++) {
        if (state->places[i].thread == entry->frame.thread) {
            return &state->places[i].cursor;
        }
    }
    thread_place *place = &state->places[state->threads_met++ % MAX_THREADS];

    place->thread = entry->frame.thread;
    place->cursor.stack = entry->thread.stack;
    place->cursor.stack_end = entry->thread.stack + entry->thread.slots * PROF_LUA_SLOT;
    if (!find_top(walk, entry, &place->cursor)) {
        place->cursor.base = 0;
    }
    return &place->cursor;
}

static void append_activity(prof_script_walk *walk, const vm_entry *entry)
{
    prof_script_function activity = {0};

    if (entry->state == PROF_LUA_COLLECTING) {
        activity.name = PROF_SCRIPT_LITERAL("[Lua garbage collector]");
    } else if (entry->state <= PROF_LUA_RECORDING && entry->state >= PROF_LUA_ASSEMBLING &&
               !entry->walker->interrupted) {
        activity.name = PROF_SCRIPT_LITERAL("[Lua trace compiler]");
    } else if (entry->mode == LEAVING_TRACE) {
        activity.name = PROF_SCRIPT_LITERAL("[Lua trace exit]");
    } else {
        return;
    }
    prof_frames_append(walk->out, prof_script_frame(walk, &activity, 0));
}

static void append_share(prof_script_walk *walk, const vm_entry *entry)
{
    prof_lua_cursor *cursor = cursor_of(walk, entry);
    prof_lua_function top;
    bool has_top = false;

    if (entry->mode == INTERPRETING) {
        uintptr_t pc = known_register(entry->walker, PROF_LUA_PC_REGISTER);

        prof_lua_offer_pc(walk, cursor, pc != 0 ? pc : entry->frame.saved_pc);
    } else if (entry->trace_address != 0 && entry->trace_base != 0 && cursor->base != 0) {
        has_top = prof_lua_append_inlined(walk, &entry->trace, entry->trace_address, cursor, &top);
    }
    prof_lua_append_frames(walk, cursor, has_top ? &top : NULL, entry->frame.previous == 0);
}

/* nginx's adapter finds the request in the registers that this restores. */
static void return_to_caller(prof_walker *walker, const vm_entry *entry)
{
    const prof_lua_c_frame *frame = &entry->frame;
    prof_registers *registers = &walker->registers;
    uint64_t untouched = PROF_REGISTER_BIT(12) | PROF_REGISTER_BIT(13);
    uint64_t unknown = untouched & ~registers->known;

    if (entry->mode != INTERPRETING) {
        registers->value[12] = frame->r12;
        registers->value[13] = stack_word(walker, entry->address - sizeof(uint64_t));
        unknown = 0;
    }
    prof_walker_place(walker, frame->return_address, entry->address + sizeof(*frame), false);
    registers->value[PROF_LUA_PC_REGISTER] = frame->rbx;
    registers->value[PROF_LUA_SPARE_REGISTER] = frame->rbp;
    registers->value[PROF_LUA_DISPATCH_REGISTER] = frame->r14;
    registers->value[15] = frame->r15;
    registers->known |= PROF_CALLEE_SAVED & ~unknown;
}

/* Not inlined, so that other frames do not pay for its locals. */
__attribute__((noinline)) static bool visit_vm(prof_script_walk *walk, prof_native_frame *native)
{
    const walk_state *state = walk->state;
    vm_entry entry = {.walker = native->walker};

    if (!(native->is_located ? enter_assembly(walk, &entry) : enter_generated_code(walk, &entry))) {
        return prof_lua_leave_partial_frame(walk, native);
    }
    if (entry.frame.results >= 0 && entry.thread.stack != 0) {
        if (state->threads_met == 0) {
            append_activity(walk, &entry);
        }
        /* The VM's code is the callee, so that a function's samples stay together in any mode. */
        prof_frames_append(walk->out, native->is_located ? native->frame : PROF_FRAME_JIT_LUA);
        native->frame = 0;
        append_share(walk, &entry);
    }
    return_to_caller(native->walker, &entry);
    return true;
}

static bool visit_lua(prof_script_walk *walk, prof_native_frame *native)
{
    return (!native->is_located ||
            prof_lua_is_in_interpreter(prof_walker_address(native->walker))) &&
           visit_vm(walk, native);
}

/* A thread stores its base as it yields, so its top frame is the function that yielded. */
static void visit_suspended(prof_script_walk *walk, uintptr_t script)
{
    prof_lua_thread thread;

    if (PROF_LUA_READ(walk, script, &thread) && thread.type == PROF_LUA_THREAD &&
        thread.status == PROF_LUA_YIELDED) {
        prof_lua_cursor cursor = {
            .stack = thread.stack,
            .stack_end = thread.stack + thread.slots * PROF_LUA_SLOT,
            .base = thread.base,
        };

        prof_lua_append_frames(walk, &cursor, NULL, true);
    }
}

const prof_runtime prof_luajit_runtime = {
    .name = "LuaJIT",
    .language = "lua",
    .detect = prof_luajit_calibrate,
    .visit = visit_lua,
    .visit_suspended = visit_suspended,
};
