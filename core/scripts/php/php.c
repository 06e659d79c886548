/*
 * PHP keeps one chain of calls, and marks those that began in native code. Each of these has a
 * native frame of its own, so the two stacks are merged once the native one is known. They are
 * paired from the root: at the leaf, either may be a step ahead of the other.
 */
#include "scripts/php/php.h"

#include <unistd.h>

#include "base/memory.h"
#include "base/thread.h"
#include "scripts/php/calls.h"

#ifdef __x86_64__
#define OP_REGISTER 15
#else
#define OP_REGISTER 28
#endif

#define MAX_PADDING 512

typedef struct {
    bool has_met_interpreter;
    uintptr_t op; /* what the innermost one runs, or 0 */
} php_walk;

static bool holds(const prof_php_code *code, size_t count, prof_frame frame)
{
    for (size_t i = 0; i < count; i++) {
        if (frame - code[i].start < code[i].size) {
            return true;
        }
    }
    return false;
}

static bool is_interpreter(prof_frame frame)
{
    return holds(prof_php.interpreter, PROF_COUNT_OF(prof_php.interpreter), frame);
}

/* The globals describe one thread: the first, which is the only one that prefork serves in. */
static uintptr_t find_thread_state(void)
{
    return prof_thread_id() == getpid() ? prof_php.globals : 0;
}

/* On arm64 generated code lowers the stack pointer, and leaves the interpreter's frame pointer. */
static bool drop_padding(prof_registers *registers)
{
    const prof_cfi_row *row = &prof_php.interpreter_row;
    uintptr_t cfa = registers->value[PROF_FP] - (uintptr_t)row->operand[PROF_FP];
    uintptr_t padding = cfa - (uintptr_t)row->cfa_offset - registers->value[PROF_SP];

    registers->value[PROF_SP] += padding;
    return prof_register_is_known(registers, PROF_FP) &&
           row->kind[PROF_FP] == PROF_RULE_AT_OFFSET && padding <= MAX_PADDING;
}

/* A stub may have pushed more, and then no call in PHP returns to what is found. */
static bool step_out_of_jit(prof_walker *walker)
{
    const prof_loaded_object *object = &prof_php.object;
    prof_registers caller = walker->registers;

    if ((PROF_CALL_PUSHES == 0 && !drop_padding(&caller)) ||
        prof_cfi_apply(&object->tables, &prof_php.interpreter_row, &walker->stack, &caller) !=
            PROF_STEP_DONE ||
        caller.value[PROF_SP] <= walker->registers.value[PROF_SP] ||
        !prof_object_holds(object, caller.pc) ||
        prof_call_before(object, caller.pc).kind == PROF_BRANCH_NONE) {
        return false;
    }
    caller.known &= ~PROF_REGISTER_BIT(PROF_RA);
    walker->registers = caller;
    walker->interrupted = false;
    return true;
}

static uintptr_t running_op(const prof_script_walk *walk, const prof_registers *registers)
{
    /* An op that can block has saved itself. */
    if (prof_php.op_place == PROF_PHP_OP_IN_FRAME || walk->is_other_thread) {
        return PROF_PHP_SAVED_OP;
    }
    return prof_php.op_place == PROF_PHP_OP_IN_REGISTER &&
                   prof_register_is_known(registers, OP_REGISTER)
               ? registers->value[OP_REGISTER]
               : 0;
}

static void name_own_work(prof_script_walk *walk, prof_script_text name)
{
    prof_frames_append(walk->out,
                       prof_script_frame(walk, &(prof_script_function){.name = name}, 0));
}

static bool visit(prof_script_walk *walk, prof_native_frame *native)
{
    php_walk *state = walk->state;

    if (!native->is_located) {
        if (prof_walker_address(native->walker) - prof_php.jit_start >= prof_php.jit_size) {
            return false;
        }
        state->has_met_interpreter = true; /* but generated code does not keep its op up to date */
        native->frame = PROF_FRAME_JIT_PHP;
        return step_out_of_jit(native->walker);
    }
    if (!state->has_met_interpreter && is_interpreter(native->frame)) {
        state->has_met_interpreter = true;
        state->op = running_op(walk, &native->walker->registers);
    } else if (holds(&prof_php.collector, 1, native->frame)) {
        name_own_work(walk, PROF_SCRIPT_LITERAL("[PHP garbage collector]"));
    } else if (holds(prof_php.compiler, PROF_COUNT_OF(prof_php.compiler), native->frame)) {
        name_own_work(walk, PROF_SCRIPT_LITERAL("[PHP compiler]"));
    }
    return false;
}

/* Tells how the native frame at `index` runs PHP's calls. */
static prof_php_entry entry_at(const prof_frame_list *list, size_t index)
{
    prof_frame frame = list->frames[index];
    bool replaces_interpreter =
        frame == PROF_FRAME_JIT_PHP &&
        (index + 1 == list->depth || !is_interpreter(list->frames[index + 1]));

    return replaces_interpreter || is_interpreter(frame) ? PROF_PHP_INTERPRETER
           : holds(&prof_php.call_function, 1, frame)    ? PROF_PHP_CALL_FUNCTION
                                                         : PROF_PHP_NESTED;
}

/* Returns the outermost frame of `entry` that frame `place` has called, or else `place`. */
static size_t next_place(const prof_frame_list *list, size_t place, prof_php_entry entry)
{
    for (size_t index = place; entry != PROF_PHP_NESTED && index-- > 0;) {
        prof_php_entry found = entry_at(list, index);

        if (found == entry) {
            return index;
        }
        if (found == PROF_PHP_INTERPRETER) {
            break;
        }
    }
    return place;
}

/* Returns how many more times the interpreter was entered by `calls` than by `list`. */
static int surplus_of(const prof_php_calls *calls, const prof_frame_list *list)
{
    int surplus = 0;

    for (size_t i = 0; i < calls->count; i++) {
        surplus += calls->entries[i] == PROF_PHP_INTERPRETER;
    }
    for (size_t i = 0; i < list->depth; i++) {
        surplus -= entry_at(list, i) == PROF_PHP_INTERPRETER;
    }
    return surplus;
}

/* Inserts outermost first, so that the native frames which are still to be paired stay in place. */
static void merge(const prof_php_calls *calls, prof_frame_list *list)
{
    prof_frame root = list->frames[list->depth - 1];
    bool is_cut = root == PROF_FRAME_UNWIND_STOPPED || root == PROF_FRAME_TRUNCATED;
    size_t place = list->depth - is_cut;
    size_t above_root = list->depth;

    /* Without both roots, only the leaves can be paired. */
    int surplus = is_cut || !calls->is_whole ? surplus_of(calls, list) : 0;
    for (; surplus < 0; surplus++) {
        place = next_place(list, place, PROF_PHP_INTERPRETER);
    }
    bool is_paired = surplus == 0;
    for (size_t i = calls->count; i-- > 0;) {
        if (!is_paired && calls->entries[i] == PROF_PHP_INTERPRETER) {
            is_paired = surplus-- == 0;
        }
        place = is_paired ? next_place(list, place, calls->entries[i]) : place;
        if (calls->frames[i] != 0 && place != above_root) {
            prof_frames_insert(list, place, calls->frames[i]);
        }
    }
}

static bool follow(prof_script_walk *walk, uintptr_t *address, size_t offset)
{
    return *address != 0 && prof_script_read(walk, *address + offset, address, sizeof(*address));
}

static void finish(prof_script_walk *walk)
{
    const php_walk *state = walk->state;
    prof_php_calls calls;
    uintptr_t innermost = walk->thread_state;

    if (walk->out->depth > 0 && follow(walk, &innermost, prof_php.layout->current_frame) &&
        innermost != 0) {
        prof_php_read_calls(walk, innermost, state->op, &calls);
        merge(&calls, walk->out);
    }
}

typedef struct {
    uintptr_t bottom;
    size_t size;
} fiber_stack;

/* Each fiber has a native stack. While one is entered, the globals are a step ahead of `sp`. */
static uintptr_t find_stack_top(prof_script_walk *walk, uintptr_t sp)
{
    const prof_php_layout *layout = prof_php.layout;
    uintptr_t address = walk->thread_state;
    fiber_stack stack;

    return layout->current_fiber != 0 && follow(walk, &address, layout->current_fiber) &&
                   follow(walk, &address, layout->fiber_stack) &&
                   prof_script_read(walk, address, &stack, sizeof(stack)) &&
                   sp - stack.bottom < stack.size
               ? stack.bottom + stack.size
               : 0;
}

/* It reads without a walk, which alone may not fit. */
static size_t stack_room(uintptr_t sp)
{
    const prof_php_layout *layout = prof_php.layout;
    uintptr_t address = find_thread_state();
    fiber_stack stack;

    bool is_known =
        layout->current_fiber != 0 &&
        prof_copy_if_readable(address + layout->current_fiber, &address, sizeof(address)) &&
        prof_copy_if_readable(address + layout->fiber_stack, &address, sizeof(address)) &&
        prof_copy_if_readable(address, &stack, sizeof(stack));
    return is_known && sp - stack.bottom < stack.size ? sp - stack.bottom : 0;
}

const prof_runtime prof_php_runtime = {
    .name = "PHP",
    .language = "php",
    .heap_note = "PHP takes its heap in pieces of 2 MB or more, so PHP's part of this profile "
                 "shows who grew the heap, not who holds it.",
    .detect = prof_php_detect,
    .find_thread_state = find_thread_state,
    .visit = visit,
    .finish = finish,
    .find_stack_top = find_stack_top,
    .stack_room = stack_room,
};
