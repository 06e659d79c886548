/*
 * The return address is somewhere above the stack pointer, among stale ones from earlier calls.
 * A word is taken for it only if the tables lead from there to the start of the thread, and
 *
 *  - the call before it provably enters the lost code; or
 *  - that call is through a pointer, nothing below it could be the answer, and the frames above it
 *    are provably live. A stale chain joins the live one at a call that went somewhere else, so
 *    each call within TRUSTED_SPAN must name the function below it.
 *
 * Code that PCRE has generated may be called under other generated code, such as a LuaJIT trace.
 * The tables lead no further than that, so there it stands for the start of the thread. Its frame
 * grows with the pattern and is full of stale words, so a call through a pointer in PCRE is taken
 * at any distance, if no other such call came first and the calls into PCRE name their functions.
 *
 * arm64 needs no search: see guess_aarch64.h.
 */
#include "unwind/recover.h"

#include "unwind/guess_aarch64.h"

#define SEARCH_SPAN 4096
#define TRUSTED_SPAN 1024
#define MAX_TRIALS 24
#define ENOUGH_CALLERS 64
#define MAX_WRAPPER_SIZE 512
#define MIN_INTERPRETER_SIZE 8192

typedef struct {
    const prof_walker *lost;
    bool is_jit;
    prof_code_range
        code; /* its function, or the gap between FDEs that it is in; empty for JIT code */
    bool in_doubt;
    bool has_passed_call; /* through a pointer, from which the tables lead to the start */
    unsigned trials;
} search;

typedef struct {
    enum {
        BROKEN,
        UNDECIDED,
        COMPLETE
    } outcome;
    bool is_live;   /* each call within TRUSTED_SPAN names its callee */
    bool has_rival; /* another call in that span enters the lost code */
    bool reenters;  /* a frame is in the lost code */
} chain;

typedef enum {
    REJECT,
    ACCEPT,
    GIVE_UP
} verdict;

/*
 * LuaJIT's traces run in the frame of its interpreter, which is one long FDE with entry points in
 * its middle. Compiled functions are entered only at their start.
 */
static bool is_entry(const search *s, const prof_loaded_object *object, uintptr_t target)
{
    if (!s->is_jit) {
        return prof_code_holds(s->code, target);
    }
    if (!prof_object_holds(object, target)) {
        return false;
    }
    prof_code_range function = prof_function_at(object, target);
    return function.end - function.start >= MIN_INTERPRETER_SIZE && target != function.start &&
           prof_decode_stub(prof_image_bytes(&object->image, target)).kind == PROF_BRANCH_NONE;
}

/* Whether a call to `target` enters the lost code, at once or by a short function's tail call. */
static bool enters(const search *s, uintptr_t target)
{
    prof_loaded_object object;

    if (target == 0 || !prof_objects_find(target, &object)) {
        return false;
    }
    if (is_entry(s, &object, target)) {
        return true;
    }
    prof_code_range wrapper = prof_function_at(&object, target);
    if (wrapper.start != target || wrapper.end - target > MAX_WRAPPER_SIZE) {
        return false;
    }
    prof_cursor segment = prof_image_bytes(&object.image, target);
    prof_cursor code = prof_cursor_split(&segment, wrapper.end - target);
    for (; code.left > 0; prof_cursor_take(&code, PROF_CODE_ALIGNMENT)) {
        prof_branch jump = prof_decode_jump(code);

        if (jump.kind == PROF_BRANCH_DIRECT && !prof_code_holds(wrapper, jump.address) &&
            is_entry(s, &object, jump.address)) {
            return true;
        }
    }
    return false;
}

static bool call_enters(const search *s, const prof_walker *caller)
{
    uintptr_t pc = caller->registers.pc;
    prof_branch call = prof_call_before(&caller->object, pc);

    return (call.kind == PROF_BRANCH_DIRECT && prof_code_holds(s->code, call.address)) ||
           enters(s, prof_callee_of(&caller->object, pc));
}

static bool is_in_trusted_span(const search *s, const prof_walker *walker)
{
    return walker->registers.value[PROF_SP] - s->lost->registers.value[PROF_SP] <= TRUSTED_SPAN;
}

/* Walks on from a located frame. The calls are examined only if `examine` is set. */
static chain follow(const search *s, prof_walker *trial, bool examine)
{
    bool is_regex = s->is_jit && trial->object.is_pcre;
    chain result = {.outcome = COMPLETE, .is_live = is_regex || is_in_trusted_span(s, trial)};

    for (unsigned depth = 0; depth < ENOUGH_CALLERS; depth++) {
        uintptr_t address = prof_walker_address(trial);
        bool is_near = examine && (is_regex ? trial->object.is_pcre : is_in_trusted_span(s, trial));
        uintptr_t function = is_near ? prof_function_at(&trial->object, address).start : 0;
        prof_step_result step = prof_step(trial);

        result.reenters |= depth > 0 && prof_code_holds(s->code, address);
        if (step == PROF_STEP_DONE && !prof_walker_locate(trial)) {
            step = prof_step_outside_objects(trial);
            if (is_regex && step == PROF_STEP_FAILED) {
                break;
            }
            step = step == PROF_STEP_DONE ? PROF_STEP_FAILED : step;
        }
        if (step != PROF_STEP_DONE) {
            if (step != PROF_STEP_OUTERMOST) {
                result.outcome = step == PROF_STEP_NOT_A_CALLER ? BROKEN : UNDECIDED;
            }
            break;
        }
        if (is_near && (is_regex || is_in_trusted_span(s, trial)) &&
            prof_callee_of(&trial->object, trial->registers.pc) != function) {
            result.is_live = false;
            result.has_rival |= !s->is_jit && call_enters(s, trial);
        }
    }
    return result;
}

/* With nothing pushed, the lost code cannot have changed a register that its caller needs. */
static void place_in_caller(prof_walker *walker, uintptr_t pc, uintptr_t sp)
{
    bool pushed_nothing = sp - walker->registers.value[PROF_SP] == PROF_CALL_PUSHES;
    uint64_t known = walker->registers.known & ~PROF_REGISTER_BIT(PROF_RA);

    prof_walker_place(walker, pc, sp, false);
    if (pushed_nothing) {
        walker->registers.known = known;
    }
}

/* Locates a frame that may be garbage, and returns the call that returns to it. */
static prof_branch locate_call(prof_walker *trial)
{
    uintptr_t pc = trial->registers.pc;

    if ((!prof_object_holds(&trial->object, pc - 1) && !prof_is_readable(pc - 1, 1)) ||
        !prof_walker_locate(trial)) {
        return (prof_branch){PROF_BRANCH_NONE, 0};
    }
    return prof_call_before(&trial->object, pc);
}

static verdict judge(search *s, uintptr_t pc, uintptr_t sp)
{
    if (!prof_objects_may_hold(pc - 1)) {
        return REJECT;
    }
    prof_walker trial = *s->lost;
    place_in_caller(&trial, pc, sp);
    prof_branch call = locate_call(&trial);
    if (call.kind == PROF_BRANCH_NONE) {
        return REJECT;
    }
    if (++s->trials > MAX_TRIALS) {
        return GIVE_UP;
    }

    bool is_computed = call.kind == PROF_BRANCH_COMPUTED;
    bool is_proven = call_enters(s, &trial);
    bool is_doubted = s->is_jit && trial.object.is_pcre ? s->has_passed_call : s->in_doubt;
    chain found = follow(s, &trial, is_proven ? !s->is_jit : is_computed && !is_doubted);
    if (found.outcome == BROKEN || (is_proven && found.has_rival)) {
        return REJECT;
    }
    if (is_proven) {
        return found.outcome == COMPLETE ? ACCEPT : GIVE_UP;
    }
    if (found.outcome == COMPLETE && is_computed && found.is_live && !is_doubted) {
        return ACCEPT;
    }
    s->in_doubt = true;
    s->has_passed_call |= is_computed && found.outcome == COMPLETE;
    return found.reenters ? GIVE_UP : REJECT; /* or an outer call would be taken for this one */
}

static void place_at_guess(prof_walker *walker, const prof_guess *guess)
{
    prof_walker_place(walker, guess->pc, guess->sp, false);
    walker->registers.value[PROF_FP] = guess->fp;
    walker->registers.known |= PROF_REGISTER_BIT(PROF_FP);
}

static verdict judge_guess(const search *s, const prof_guess *guess)
{
    prof_walker trial = *s->lost;

    place_at_guess(&trial, guess);
    if (!prof_objects_may_hold(guess->pc - 1) || locate_call(&trial).kind == PROF_BRANCH_NONE ||
        (!guess->is_sure && !call_enters(s, &trial))) {
        return REJECT;
    }
    chain found = follow(s, &trial, !guess->is_sure);
    return found.outcome == COMPLETE && !found.has_rival ? ACCEPT : GIVE_UP;
}

/* A call leaves the link register pointing back into the code that made it. */
static bool has_called(const search *s)
{
    uintptr_t link = prof_strip_signature(s->lost->registers.value[PROF_RA]);

    return !s->lost->interrupted ||
           (prof_register_is_known(&s->lost->registers, PROF_RA) &&
            (s->is_jit ? !prof_objects_may_hold(link - 1) : prof_code_holds(s->code, link - 1)));
}

static bool recover_by_guesses(const search *s, prof_walker *walker)
{
    prof_guess guesses[PROF_MAX_GUESSES];
    size_t count = prof_guess_callers(walker, has_called(s), guesses);
    verdict last = REJECT;

    for (size_t i = 0; i < count && last == REJECT; i++) {
        last = judge_guess(s, &guesses[i]);
        if (last == ACCEPT) {
            place_at_guess(walker, &guesses[i]);
        }
    }
    return last == ACCEPT;
}

static prof_code_range lost_code(const prof_walker *walker)
{
    const prof_loaded_object *object = &walker->object;
    uintptr_t address = prof_walker_address(walker);
    prof_code_range code = prof_function_at(object, address);
    uint64_t start = object->text - object->image.bias;
    uint64_t end = start + object->text_size;

    if (code.end != 0) {
        return code;
    }
    prof_narrow_to_gap(&object->tables, address - object->image.bias, &start, &end);
    return (prof_code_range){object->image.bias + start, object->image.bias + end};
}

bool prof_recover_caller(prof_walker *walker)
{
    search s = {.lost = walker, .is_jit = !prof_walker_locate(walker)};
    uintptr_t sp = walker->registers.value[PROF_SP];
    uintptr_t end = sp + SEARCH_SPAN;
    verdict last = REJECT;
    uint64_t pc = 0;

    if (!s.is_jit) {
        s.code = lost_code(walker);
    }
    if (PROF_CALL_PUSHES == 0) {
        return (!s.is_jit && prof_step_out_of_stub(walker)) || recover_by_guesses(&s, walker);
    }
    while (last == REJECT && sp < end && prof_stack_read(&walker->stack, sp, &pc)) {
        sp += sizeof(pc);
        last = judge(&s, pc, sp);
    }
    if (last == ACCEPT) {
        place_in_caller(walker, pc, sp);
    }
    return last == ACCEPT;
}
