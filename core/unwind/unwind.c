#include "unwind/unwind.h"

#include "unwind/hook.h"
#include "unwind/recover.h"

/* Bounds the time that a stack full of bad tables can take. */
#define MAX_RECOVERIES 4
#define MAX_STEPS (8 * PROF_MAX_DEPTH)
#define LOWEST_POINTER 0x10000

typedef struct {
    prof_frame_list list;
    size_t skip;
    prof_held *held;      /* may be NULL */
    prof_walk_hook *hook; /* likewise */
    bool is_holding;      /* `held` gets the pointers of the next frame */
} output;

static prof_code_range last_holder;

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

void prof_unwind_hold_up_to(uintptr_t function)
{
    prof_loaded_object object;

    last_holder = prof_objects_find(function, &object) ? prof_function_at(&object, function)
                                                       : (prof_code_range){0};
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
        return true;
    }
    return prof_frames_append(&out->list, frame);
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

__attribute__((always_inline)) static inline prof_step_result step(prof_walker *walker,
                                                                   bool is_located)
{
    return is_located ? prof_step(walker) : prof_step_outside_objects(walker);
}

/* Notes the registers that the frame of `callee` had set itself: its caller's differ. */
__attribute__((always_inline)) static inline void hold_changed(prof_held *held,
                                                               const prof_registers *callee,
                                                               const prof_walker *walker,
                                                               prof_step_result result)
{
    if (result != PROF_STEP_DONE && result != PROF_STEP_FAILED) {
        return;
    }
    uint64_t comparable = result == PROF_STEP_DONE ? walker->registers.known : 0;

    PROF_FOR_EACH_REGISTER(number, PROF_CALLEE_SAVED)
    {
        if (prof_register_is_known(callee, number) &&
            ((comparable & PROF_REGISTER_BIT(number)) == 0 ||
             walker->registers.value[number] != callee->value[number])) {
            hold(held, &walker->stack, callee->value[number]);
        }
    }
}

__attribute__((noinline)) static prof_step_result step_and_hold(prof_walker *walker,
                                                                bool is_located, prof_held *held)
{
    prof_registers callee = walker->registers;
    prof_step_result result = step(walker, is_located);

    hold_changed(held, &callee, walker, result);
    return result;
}

__attribute__((noinline)) static prof_step_result step_with_hook(prof_native_frame *native,
                                                                 output *out)
{
    prof_walker *walker = native->walker;
    prof_registers callee = walker->registers;
    size_t depth = out->list.depth;
    prof_step_result result =
        out->hook->visit(out->hook, native) ? PROF_STEP_DONE : step(walker, native->is_located);

    if (result == PROF_STEP_NOT_A_CALLER) {
        out->list.depth = depth;
    }
    if (out->is_holding) {
        hold_changed(out->held, &callee, walker, result);
    }
    return result;
}

/* `caller` has called the last frame of `list`. */
static inline void name_generated_code(prof_walker *caller, prof_frame_list *list)
{
    if (list->depth > 0 && list->frames[list->depth - 1] == PROF_FRAME_JIT &&
        prof_walker_locate(caller) && caller->object.is_pcre) {
        list->frames[list->depth - 1] = PROF_FRAME_JIT_PCRE;
    }
}

/* False if only a thorough walk can go on. Compiled twice, so that only a hook pays for hooks. */
__attribute__((always_inline)) static inline bool walk_once(prof_walker *walker, output *out,
                                                            bool has_hook)
{
    unsigned recoveries = 0;
    uintptr_t callee_pc = 0;
    uintptr_t callee_sp = 0;
    bool callee_interrupted = false;

    for (unsigned steps = 0; steps < MAX_STEPS; steps++) {
        uintptr_t pc = walker->registers.pc;
        uintptr_t sp = walker->registers.value[PROF_SP];
        bool interrupted = walker->interrupted;
        prof_native_frame native = {walker, prof_walker_locate(walker), PROF_FRAME_JIT};

        if (prof_unwind_is_transparent(pc - 1) && out->list.depth > 0) {
            native.frame = 0;
        } else if (native.is_located) {
            native.frame = frame_in(&walker->object, prof_walker_address(walker));
        }
        prof_step_result result = has_hook ? step_with_hook(&native, out)
                                  : out->is_holding
                                      ? step_and_hold(walker, native.is_located, out->held)
                                      : step(walker, native.is_located);

        if (result == PROF_STEP_NOT_A_CALLER) {
            prof_walker_place(walker, callee_pc, callee_sp, callee_interrupted);
        } else if (!(native.frame == 0 || emit(out, native.frame)) ||
                   result == PROF_STEP_OUTERMOST) {
            return true;
        } else {
            callee_pc = pc;
            callee_sp = sp;
            callee_interrupted = interrupted;
        }
        if (result == PROF_STEP_DONE) {
            if (out->is_holding && prof_code_holds(last_holder, pc - !interrupted)) {
                out->is_holding = false;
                walker->restores_all = has_hook;
            }
            continue;
        }
        if (result == PROF_STEP_NEEDS_REGISTER && !walker->thorough) {
            return false;
        }
        if (++recoveries > MAX_RECOVERIES || !prof_recover_caller(walker)) {
            break;
        }
        name_generated_code(walker, &out->list);
    }
    prof_frames_append(&out->list, PROF_FRAME_UNWIND_STOPPED);
    return true;
}

/* The copy can live in registers. */
__attribute__((noinline)) static bool walk_without_hook(prof_walker *walker, output *out)
{
    output copy = *out;
    bool is_done = walk_once(walker, &copy, false);

    out->list.depth = copy.list.depth;
    return is_done;
}

static void begin(output *out, const prof_stack *stack)
{
    out->list.depth = 0;
    if (out->held != NULL) {
        out->held->count = 0;
    }
    if (out->hook != NULL) {
        out->hook->begin(out->hook, &out->list, stack);
    }
}

static size_t finish(output *out)
{
    if (out->hook != NULL) {
        out->hook->finish(out->hook);
    }
    if (out->list.depth == 0) { /* everything was skipped */
        prof_frames_append(&out->list, PROF_FRAME_UNWIND_STOPPED);
    }
    return out->list.depth;
}

static size_t walk(const prof_registers *leaf, prof_stack stack, output out)
{
    prof_walker walker;
    size_t skip = out.skip;

    walker.stack = stack;
    walker.object = (prof_loaded_object){0};
    for (bool thorough = false;; thorough = true) {
        out.skip = skip;
        out.is_holding = out.held != NULL;
        walker.restores_all = out.held != NULL || out.hook != NULL;
        begin(&out, &stack);
        walker.registers = *leaf;
        walker.interrupted = true;
        walker.thorough = thorough;
        if (out.hook != NULL ? walk_once(&walker, &out, true) : walk_without_hook(&walker, &out)) {
            return finish(&out);
        }
    }
}

/* For a stack that cannot be read. `address` is 0 if even the leaf is unknown. */
static size_t leaf_only(uintptr_t address, output out)
{
    begin(&out, &(prof_stack){0});
    if (address != 0) {
        prof_frames_append(&out.list, prof_unwind_locate(address));
    }
    prof_frames_append(&out.list, PROF_FRAME_UNWIND_STOPPED);
    return finish(&out);
}

static prof_stack find_stack(uintptr_t sp, prof_walk_hook *hook)
{
    prof_stack own = prof_stack_above(sp);

    return own.size > 0 || hook == NULL ? own
                                        : prof_stack_between(sp, hook->find_stack_top(hook, sp));
}

size_t prof_unwind_signal(const void *context, prof_frame frames[PROF_MAX_DEPTH], prof_held *held,
                          prof_walk_hook *hook)
{
    const uint8_t *saved = context;
    output out = {.held = held, .hook = hook};
    prof_registers leaf;

    out.list.frames = frames;
    leaf.known = PROF_ALL_REGISTERS;
    memcpy(&leaf.pc, saved + prof_context_offset(PROF_REGISTER_COUNT), sizeof(leaf.pc));
    for (unsigned number = 0; number < PROF_REGISTER_COUNT; number++) {
        memcpy(&leaf.value[number], saved + prof_context_offset(number), sizeof(uint64_t));
    }

    if (held != NULL) {
        held->call_result = (intptr_t)leaf.value[PROF_RESULT];
        held->call_argument = leaf.value[PROF_SECOND_ARGUMENT];
    }

    prof_stack stack = find_stack(leaf.value[PROF_SP], hook);
    return stack.size > 0 ? walk(&leaf, stack, out) : leaf_only(leaf.pc, out);
}

__attribute__((noinline)) size_t prof_unwind_here(size_t skip, prof_frame frames[PROF_MAX_DEPTH],
                                                  prof_held *held, prof_walk_hook *hook)
{
    output out = {.skip = skip + 1, .held = held, .hook = hook};
    prof_registers leaf = {.known = PROF_CAPTURED_REGISTERS};

    out.list.frames = frames;
    leaf.pc = prof_capture_registers(&leaf.value);
    prof_stack stack = find_stack(leaf.value[PROF_SP], hook);
    if (stack.size > 0) {
        return walk(&leaf, stack, out);
    }
    uintptr_t caller = prof_strip_signature((uintptr_t)__builtin_return_address(0)) - 1;
    return leaf_only(skip == 0 ? caller : 0, out);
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

size_t prof_unwind_copy(uintptr_t pc, uintptr_t sp, uintptr_t fp, const void *copy, size_t size,
                        prof_frame frames[PROF_MAX_DEPTH], prof_held *held, prof_walk_hook *hook)
{
    prof_registers leaf = {.pc = pc, .known = PROF_REGISTER_BIT(PROF_SP), .value[PROF_SP] = sp};

    leaf.value[PROF_FP] = fp;
    leaf.known |= fp != 0 ? PROF_REGISTER_BIT(PROF_FP) : 0;
    return walk(&leaf, (prof_stack){.address = sp, .bytes = copy, .size = size},
                (output){.list.frames = frames, .held = held, .hook = hook});
}
