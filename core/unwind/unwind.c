#include "unwind/unwind.h"

#include "unwind/recover.h"

/* Bounds the time that a stack full of bad tables can take. */
#define MAX_RECOVERIES 4
#define LOWEST_POINTER 0x10000

typedef struct {
    prof_frame *frames;
    size_t depth;
    size_t skip;
    prof_held *held; /* may be NULL */
} output;

/* The linker defines these if an adapter has PROF_TRANSPARENT functions. */
extern const char __start_prof_transparent[] __attribute__((weak, visibility("hidden")));
extern const char __stop_prof_transparent[] __attribute__((weak, visibility("hidden")));

bool prof_unwind_is_transparent(uintptr_t address)
{
    uintptr_t start = (uintptr_t)__start_prof_transparent;
    return address - start < (uintptr_t)__stop_prof_transparent - start;
}

void prof_unwind_init(prof_object_registrar registrar)
{
    prof_stack_init();
    prof_objects_init(registrar, true);
}

void prof_unwind_refresh(void)
{
    prof_objects_refresh();
}

static prof_frame frame_in(const prof_loaded_object *object, uintptr_t address)
{
    uint64_t offset = address - object->image.bias;

    return object->id != 0 && offset <= UINT32_MAX ? prof_frame_make(object->id, (uint32_t)offset)
                                                   : PROF_FRAME_LOST;
}

prof_frame prof_unwind_locate(uintptr_t address)
{
    prof_loaded_object object;

    return prof_objects_find(address, &object) ? frame_in(&object, address) : PROF_FRAME_JIT;
}

bool prof_unwind_function_holds(uintptr_t function, prof_frame frame)
{
    prof_loaded_object object;
    uint64_t start;
    uint64_t end;

    return prof_objects_find(function, &object) && object.id == prof_frame_object(frame) &&
           prof_find_function(&object.tables, function - object.image.bias, &start, &end) &&
           prof_frame_address(frame) - start < end - start;
}

/* False once the output is full, and so ends in PROF_FRAME_TRUNCATED. */
static inline bool emit(output *out, prof_frame frame)
{
    if (out->skip > 0) {
        out->skip--;
    } else if (out->depth == PROF_MAX_DEPTH) {
        out->frames[PROF_MAX_DEPTH - 1] = PROF_FRAME_TRUNCATED;
        return false;
    } else if (prof_frame_kind_of(frame) != PROF_MARKER_FRAME || out->depth == 0 ||
               out->frames[out->depth - 1] != frame) {
        out->frames[out->depth++] = frame;
    }
    return true;
}

static void hold(prof_held *held, const prof_stack *stack, uint64_t value)
{
    const size_t half = PROF_MAX_HELD / 2;

    if (value < LOWEST_POINTER || (int64_t)value < 0 || value % sizeof(value) != 0 ||
        value - stack->address < stack->size) {
        return;
    }
    /* The outer frames are the server's. */
    if (held->count == PROF_MAX_HELD) {
        memcpy(held->pointers, held->pointers + half, half * sizeof(held->pointers[0]));
        held->count = half;
    }
    held->pointers[held->count++] = value;
}

/* Steps, and notes the registers that the frame had set itself: its caller's differ. */
__attribute__((noinline)) static prof_step_result step_and_hold(prof_walker *walker,
                                                                bool is_located, prof_held *held)
{
    prof_registers callee = walker->registers;
    prof_step_result result = is_located ? prof_step(walker) : prof_step_outside_objects(walker);

    PROF_FOR_EACH_REGISTER(number, callee.known & PROF_CALLEE_SAVED)
    {
        if (result == PROF_STEP_DONE ? !prof_register_is_known(&walker->registers, number) ||
                                           walker->registers.value[number] != callee.value[number]
                                     : result == PROF_STEP_FAILED) {
            hold(held, &walker->stack, callee.value[number]);
        }
    }
    return result;
}

/* Returns the depth, or 0 if only a thorough walk can go on. */
static size_t walk_once(prof_walker *walker, output out)
{
    unsigned recoveries = 0;
    uintptr_t callee_pc = 0;
    uintptr_t callee_sp = 0;
    bool callee_interrupted = false;

    for (;;) {
        uintptr_t pc = walker->registers.pc;
        uintptr_t sp = walker->registers.value[PROF_SP];
        bool interrupted = walker->interrupted;
        bool is_hidden = prof_unwind_is_transparent(pc - 1) && out.depth > 0;
        prof_frame frame = PROF_FRAME_JIT;
        prof_step_result result;

        bool is_located = prof_walker_locate(walker);
        if (is_located) {
            frame = frame_in(&walker->object, prof_walker_address(walker));
        }
        if (out.held != NULL) {
            result = step_and_hold(walker, is_located, out.held);
        } else {
            result = is_located ? prof_step(walker) : prof_step_outside_objects(walker);
        }

        if (result == PROF_STEP_NOT_A_CALLER) {
            prof_walker_place(walker, callee_pc, callee_sp, callee_interrupted);
        } else if (!(is_hidden || emit(&out, frame)) || result == PROF_STEP_OUTERMOST) {
            break;
        } else {
            callee_pc = pc;
            callee_sp = sp;
            callee_interrupted = interrupted;
        }
        if (result == PROF_STEP_DONE) {
            continue;
        }
        if (result == PROF_STEP_NEEDS_REGISTER && !walker->thorough) {
            return 0;
        }
        if (++recoveries > MAX_RECOVERIES || !prof_recover_caller(walker)) {
            out.skip = 0;
            emit(&out, PROF_FRAME_UNWIND_STOPPED);
            break;
        }
    }
    if (out.depth == 0) { /* everything was skipped */
        out.frames[out.depth++] = PROF_FRAME_UNWIND_STOPPED;
    }
    return out.depth;
}

static size_t walk(const prof_registers *leaf, prof_stack stack, output out)
{
    prof_walker walker;
    size_t depth = 0;

    walker.stack = stack;
    walker.object = (prof_loaded_object){0};
    walker.restores_all = out.held != NULL;
    for (bool thorough = false; depth == 0; thorough = true) {
        if (out.held != NULL) {
            out.held->count = 0;
        }
        walker.registers = *leaf;
        walker.interrupted = true;
        walker.thorough = thorough;
        depth = walk_once(&walker, out);
    }
    return depth;
}

static size_t leaf_only(uintptr_t address, prof_frame *frames)
{
    frames[0] = prof_unwind_locate(address);
    frames[1] = PROF_FRAME_UNWIND_STOPPED;
    return 2;
}

size_t prof_unwind_signal(const void *context, prof_frame frames[PROF_MAX_DEPTH], prof_held *held)
{
    const uint8_t *saved = context;
    prof_registers leaf;

    leaf.known = PROF_ALL_REGISTERS;
    memcpy(&leaf.pc, saved + prof_context_offset(PROF_REGISTER_COUNT), sizeof(leaf.pc));
    for (unsigned number = 0; number < PROF_REGISTER_COUNT; number++) {
        memcpy(&leaf.value[number], saved + prof_context_offset(number), sizeof(uint64_t));
    }

    if (held != NULL) {
        held->call_result = (intptr_t)leaf.value[PROF_RESULT];
        held->call_argument = leaf.value[PROF_SECOND_ARGUMENT];
    }

    prof_stack stack = prof_stack_above(leaf.value[PROF_SP]);
    return stack.size > 0 ? walk(&leaf, stack, (output){.frames = frames, .held = held})
                          : leaf_only(leaf.pc, frames);
}

__attribute__((noinline)) size_t prof_unwind_here(size_t skip, prof_frame frames[PROF_MAX_DEPTH],
                                                  prof_held *held)
{
    prof_registers leaf = {.known = PROF_CAPTURED_REGISTERS};

    leaf.pc = prof_capture_registers(&leaf.value);
    prof_stack stack = prof_stack_above(leaf.value[PROF_SP]);
    if (stack.size > 0) {
        return walk(&leaf, stack, (output){.frames = frames, .skip = skip + 1, .held = held});
    }
    if (skip == 0) {
        return leaf_only(prof_strip_signature((uintptr_t)__builtin_return_address(0)) - 1, frames);
    }
    frames[0] = PROF_FRAME_UNWIND_STOPPED;
    return 1;
}

__attribute__((noinline)) size_t prof_unwind_functions(uintptr_t *functions, size_t capacity)
{
    prof_walker walker = {.interrupted = true, .thorough = true};
    size_t count = 0;

    walker.registers.known = PROF_CAPTURED_REGISTERS;
    walker.registers.pc = prof_capture_registers(&walker.registers.value);
    walker.stack = prof_stack_above(walker.registers.value[PROF_SP]);

    while (count < capacity && walker.stack.size > 0 && prof_walker_locate(&walker)) {
        uintptr_t bias = walker.object.image.bias;
        uint64_t start;
        uint64_t end;

        if (!prof_find_function(&walker.object.tables, prof_walker_address(&walker) - bias, &start,
                                &end)) {
            break;
        }
        if (!prof_unwind_is_transparent(start + bias)) {
            functions[count++] = start + bias;
        }
        if (prof_step(&walker) != PROF_STEP_DONE) {
            break;
        }
    }
    return count;
}

size_t prof_unwind_copy(uintptr_t pc, uintptr_t sp, const void *copy, size_t size,
                        prof_frame frames[PROF_MAX_DEPTH], prof_held *held)
{
    prof_registers leaf = {.pc = pc, .known = PROF_REGISTER_BIT(PROF_SP), .value[PROF_SP] = sp};

    return walk(&leaf, (prof_stack){.address = sp, .bytes = copy, .size = size},
                (output){.frames = frames, .held = held});
}
