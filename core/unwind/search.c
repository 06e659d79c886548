/*
 * A call leaves its return address on the stack, and so has every call before it. The one that the
 * thread is still in has a whole chain of frames above it. A finished call's chain is partly
 * overwritten, and where it joins the live chain, the call in that frame went somewhere else.
 *
 * So a word is taken only if it returns from or into a sought function, the tables lead from there
 * to the start of the thread, and each call on the way can have entered the function below it. A
 * call through a pointer can have entered anything. If that leaves two chains, neither is taken.
 *
 * On arm64 that is not enough: see evidence_aarch64.h. A witness there decides the search. Without
 * one, calls that would have left one are finished, and the one chain that remains is taken only if
 * it shows that its function went on to wait.
 */
#include "unwind/search.h"

#include <stdatomic.h>

#include "unwind/evidence_aarch64.h"
#include "unwind/guess_aarch64.h"
#include "unwind/recover.h"

/* Bound the time that a stack full of garbage can take. */
#define MAX_STEPS (32 * PROF_MAX_DEPTH)
#define MAX_RECOVERIES 16

#define MAX_TAIL_CALLS 3
#define MAX_WRAPPERS 6
#define KNOWN_LINKS 1024
#define LOWEST_CODE 0x10000
#define HIGHEST_CODE ((uintptr_t)1 << 48)

typedef struct {
    prof_code_range sought[PROF_MAX_SOUGHT];
    prof_code_range behind[PROF_MAX_SOUGHT]; /* on arm64, what each one only jumps to */
    size_t count;
    unsigned steps;
    unsigned recoveries;
    bool gave_up;
} search;

/* A tail call finds the frame taken down. That tells it from a switch, and from chance bytes. */
static bool has_no_frame_at(const prof_loaded_object *object, uintptr_t address)
{
    prof_frame_entry entry;
    prof_cfi_row row;

    address -= object->image.bias;
    return prof_find_frame_entry(&object->tables, address, &entry) &&
           prof_cfi_find_row(&object->tables, &entry, address, &row) &&
           row.cfa_register == PROF_SP && row.cfa_offset == PROF_CALL_PUSHES;
}

/* Whether the function at `entry` may jump to `code`: in a tail call, or to its own cold part. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool may_jump(uintptr_t entry, prof_code_range code, unsigned tail_calls)
{
    prof_loaded_object object;

    if (!prof_objects_find(entry, &object)) {
        return false;
    }
    prof_code_range function = prof_function_at(&object, entry);
    if (function.start != entry) {
        return false;
    }
    prof_cursor segment = prof_image_bytes(&object.image, entry);
    prof_cursor bytes = prof_cursor_split(&segment, function.end - entry);
    for (; bytes.left > 0; prof_cursor_take(&bytes, PROF_CODE_ALIGNMENT)) {
        prof_branch jump = prof_decode_any_jump(bytes);

        if (jump.kind == PROF_BRANCH_NONE || prof_code_holds(function, jump.address)) {
            continue;
        }
        uintptr_t target = prof_branch_target(&object, jump);
        if (prof_code_holds(code, target) ||
            (has_no_frame_at(&object, (uintptr_t)bytes.next) &&
             (target == 0 || (tail_calls > 1 && may_jump(target, code, tail_calls - 1))))) {
            return true;
        }
    }
    return false;
}

/* Whether the call that `caller` is in can have led to the function `code`. */
static bool may_enter(const prof_walker *caller, prof_code_range code)
{
    /* A hash of the two functions, with the answer in its lowest bit. */
    static _Atomic uint64_t known[KNOWN_LINKS];
    const uint64_t odd = 0x9e3779b97f4a7c15;
    prof_branch call = prof_call_before(&caller->object, caller->registers.pc);
    uintptr_t target = prof_branch_target(&caller->object, call);

    if ((call.kind != PROF_BRANCH_NONE && target == 0) || prof_code_holds(code, target)) {
        return true;
    }
    uint64_t hash = ((target * odd + code.start) * odd + caller->object.build_hash) * odd;
    _Atomic uint64_t *slot = &known[(hash >> 32) % KNOWN_LINKS];
    uint64_t answer = atomic_load_explicit(slot, memory_order_relaxed);
    if (answer >> 1 != hash >> 1) {
        answer = (hash & ~UINT64_C(1)) | may_jump(target, code, MAX_TAIL_CALLS);
        atomic_store_explicit(slot, answer, memory_order_relaxed);
    }
    return (answer & 1) != 0;
}

/* Moves `walker` to a caller that can have called it. A signal's frame is taken for a stale one. */
static prof_step_result step_to_caller(search *s, prof_walker *walker)
{
    bool is_located = prof_walker_locate(walker);
    prof_code_range code = {0};
    prof_step_result result;

    if (is_located) {
        code = prof_function_at(&walker->object, prof_walker_address(walker));
        result = prof_step(walker);
    } else {
        result = prof_step_outside_objects(walker);
    }
    if (result == PROF_STEP_FAILED || result == PROF_STEP_NEEDS_REGISTER) {
        s->gave_up |= ++s->recoveries > MAX_RECOVERIES;
        return prof_recover_caller(walker) ? PROF_STEP_DONE : PROF_STEP_FAILED;
    }
    if (result == PROF_STEP_DONE &&
        (walker->interrupted || (prof_walker_locate(walker) && !may_enter(walker, code)))) {
        return PROF_STEP_NOT_A_CALLER;
    }
    return result;
}

/* The frame of a call that was found before. */
typedef struct {
    uintptr_t pc;
    uintptr_t sp; /* 0 if there is none. On arm64 it may be a guess. */
    uintptr_t fp;
} outer_frame;

static bool is_in_frame(const prof_registers *registers, outer_frame frame)
{
    return PROF_CALL_PUSHES != 0
               ? registers->value[PROF_SP] == frame.sp
               : registers->pc == frame.pc && registers->value[PROF_FP] == frame.fp;
}

static void place_in_call(prof_walker *walker, const prof_found_call *call)
{
    prof_walker_place(walker, call->pc, call->sp, true);
    walker->registers.value[PROF_FP] = call->fp;
    walker->registers.known |= call->fp != 0 ? PROF_REGISTER_BIT(PROF_FP) : 0;
}

/* Whether the chain above `call` is whole. If it passes `outer`, `met_sp` gets its sp there. */
static bool is_whole(search *s, const prof_stack *copy, prof_found_call *call, outer_frame outer,
                     uintptr_t *met_sp)
{
    prof_walker walker = {.stack = *copy, .restores_all = true};
    prof_step_result result = PROF_STEP_DONE;

    place_in_call(&walker, call);
    *met_sp = 0;
    while (result == PROF_STEP_DONE && !s->gave_up) {
        result = step_to_caller(s, &walker);
        call->caller_sp = call->caller_sp != 0 ? call->caller_sp : walker.registers.value[PROF_SP];
        *met_sp = is_in_frame(&walker.registers, outer) ? walker.registers.value[PROF_SP] : *met_sp;
        s->gave_up |= ++s->steps > MAX_STEPS;
    }
    return result == PROF_STEP_OUTERMOST;
}

/* Code that keeps a frame pointer saves its caller's just below the return address at `slot`. */
static uintptr_t saved_frame_pointer(const prof_stack *copy, uintptr_t slot)
{
    uint64_t fp;
    uint64_t next_pc;

    return prof_stack_read(copy, slot - sizeof(fp), &fp) && fp > slot &&
                   prof_stack_read(copy, fp + sizeof(fp), &next_pc) &&
                   prof_objects_may_hold(prof_strip_signature(next_pc) - 1)
               ? fp
               : 0;
}

/*
 * Tells whether `pc`, the word at `slot` and an address in `object`, shows a call of a sought
 * function. glibc's wrappers call a helper before they block, which gives them away even when
 * they were reached through a pointer.
 */
static bool shows_call(const search *s, const prof_stack *copy, const prof_loaded_object *object,
                       uintptr_t slot, uintptr_t pc, prof_found_call *call)
{
    prof_branch branch = prof_call_before(object, pc);
    uintptr_t callee = prof_branch_target(object, branch);

    for (size_t i = 0; i < s->count && branch.kind != PROF_BRANCH_NONE; i++) {
        bool is_inside = prof_code_holds(s->sought[i], pc - 1);

        if (is_inside || (callee == s->sought[i].start && callee != 0)) {
            uintptr_t fp = saved_frame_pointer(copy, slot);

            *call = (prof_found_call){.pc = pc, .sp = slot + sizeof(slot), .fp = fp, .index = i};
            if (PROF_CALL_PUSHES == 0) {
                call->sp = fp != 0 ? prof_sp_by_record(pc, fp, call->sp) : 0;
                call->caller_sp = is_inside ? 0 : call->sp;
                call->is_by_elimination = true;
                return call->sp != 0 && !prof_function_leaves_witness(s->sought[i].start) &&
                       !prof_function_leaves_witness(callee);
            }
            if (!is_inside) {
                call->pc = callee;
                call->sp = slot;
            }
            return call->sp != 0;
        }
    }
    return false;
}

/* Finds the object that `pc` would return to. Most words are ruled out more cheaply. */
static bool locate(const prof_stack *copy, uintptr_t pc, prof_loaded_object *object)
{
    return pc - LOWEST_CODE < HIGHEST_CODE && pc - copy->address >= copy->size &&
           (prof_object_holds(object, pc - 1) ||
            (prof_objects_may_hold(pc - 1) && prof_objects_find(pc - 1, object)));
}

/* Sets the `index` and `caller_sp` of a witness's `call`. False if it is in no sought function. */
static bool name_call(search *s, const prof_stack *copy, prof_found_call *call)
{
    prof_walker walker = {.stack = *copy, .restores_all = true};

    place_in_call(&walker, call);
    call->caller_sp = 0;
    for (unsigned depth = 0; depth < MAX_WRAPPERS; depth++) {
        uintptr_t address = prof_walker_address(&walker);

        if (step_to_caller(s, &walker) != PROF_STEP_DONE) {
            break;
        }
        for (size_t i = 0; i < s->count; i++) {
            if (prof_code_holds(s->sought[i], address)) {
                call->index = call->caller_sp == 0 ? i : call->index;
                call->caller_sp = walker.registers.value[PROF_SP];
            }
        }
    }
    return call->caller_sp != 0;
}

/* Counts the witnesses with a whole chain, and stores the last. Any witness sets `any`. */
static unsigned find_witnesses(search *s, const prof_stack *copy, prof_found_call *found, bool *any)
{
    prof_loaded_object object = {0};
    uintptr_t slot = (copy->address + copy->size) & -sizeof(slot);
    unsigned whole = 0;
    uint64_t word;

    while (!s->gave_up && prof_stack_read(copy, slot -= sizeof(slot), &word)) {
        prof_found_call call = {.pc = prof_strip_signature(word)};
        uintptr_t met_sp;

        if (!locate(copy, call.pc, &object) || !prof_leaves_witness(&object, call.pc)) {
            continue;
        }
        call.fp = saved_frame_pointer(copy, slot);
        call.sp = prof_sp_by_record(call.pc, call.fp, slot + sizeof(slot));
        if (prof_saves_return_at(prof_callee_of(&object, call.pc), call.sp, slot)) {
            *any = true;
            if (is_whole(s, copy, &call, (outer_frame){0}, &met_sp)) {
                *found = call;
                whole++;
            }
        }
    }
    return whole;
}

/* Whether `call`, at `slot`, shows more than a lock that was free: a slow path was entered. */
static bool went_on_to_wait(const search *s, const prof_loaded_object *object, uintptr_t slot,
                            const prof_found_call *call)
{
    uintptr_t callee = prof_callee_of(object, call->pc);

    return prof_saves_return_at(callee, call->sp, slot) &&
           (prof_code_holds(s->sought[call->index], call->pc - 1) ||
            prof_function_enters_kernel(callee));
}

/*
 * Tells whether `pc`, at `slot`, shows a call in a function that a sought one jumps to, as `read`
 * does from glibc 2.41 on. Nothing else shows that `read` if a jump or a pointer led to it.
 */
static bool shows_call_behind(const search *s, const prof_stack *copy, uintptr_t slot, uintptr_t pc,
                              prof_found_call *call)
{
    for (size_t i = 0; PROF_CALL_PUSHES == 0 && i < s->count; i++) {
        if (prof_code_holds(s->behind[i], pc - 1)) {
            *call = (prof_found_call){.pc = pc, .fp = saved_frame_pointer(copy, slot)};
            call->sp = prof_sp_by_record(pc, call->fp, slot + sizeof(slot));
            return call->sp != 0 && !prof_function_leaves_witness(s->behind[i].start);
        }
    }
    return false;
}

static bool find_only_chain(search *s, const prof_stack *copy, prof_found_call *found)
{
    prof_loaded_object object = {0};
    uintptr_t slot = (copy->address + copy->size) & -sizeof(slot);
    outer_frame outer = {0};
    bool has_waited = PROF_CALL_PUSHES != 0;
    uint64_t word;

    while (!s->gave_up && prof_stack_read(copy, slot -= sizeof(slot), &word)) {
        uintptr_t pc = prof_strip_signature(word);
        prof_found_call call;
        uintptr_t met_sp;

        if (!locate(copy, pc, &object)) {
            continue;
        }
        bool is_sought = shows_call(s, copy, &object, slot, pc, &call);
        if ((!is_sought && !shows_call_behind(s, copy, slot, pc, &call)) ||
            !is_whole(s, copy, &call, outer, &met_sp)) {
            continue;
        }
        if (outer.sp != 0 ? met_sp == 0 : !is_sought) {
            return false;
        }
        if (!is_sought) {
            has_waited = true;
            continue;
        }
        if (outer.sp != 0) {
            call.caller_sp = found->caller_sp == outer.sp ? met_sp : found->caller_sp;
        }
        *found = call;
        has_waited = has_waited || went_on_to_wait(s, &object, slot, &call);
        outer = (outer_frame){pc, PROF_CALL_PUSHES == 0 ? call.sp : slot + sizeof(slot), call.fp};
    }
    return outer.sp != 0 && has_waited && !s->gave_up;
}

bool prof_search_call(const prof_stack *copy, const uintptr_t *functions, size_t count,
                      prof_found_call *found)
{
    search s = {.count = count};
    prof_loaded_object object = {0};
    bool has_witness = false;

    for (size_t i = 0; i < count; i++) {
        if (prof_object_holds(&object, functions[i]) || prof_objects_find(functions[i], &object)) {
            s.sought[i] = prof_function_at(&object, functions[i]);
        }
        if (PROF_CALL_PUSHES == 0) {
            s.behind[i] = prof_function_behind(functions[i]);
        }
    }
    if (PROF_CALL_PUSHES == 0 && find_witnesses(&s, copy, found, &has_witness) == 1) {
        return name_call(&s, copy, found) && !s.gave_up;
    }
    return !has_witness && find_only_chain(&s, copy, found);
}
