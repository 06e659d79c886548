#include "unwind/step.h"

#include "unwind/infer_x86_64.h"

#define SIGRETURN_SIZE (sizeof(PROF_SIGRETURN_CODE) - 1)
#define MAX_SHORT_OFFSET (1 << 30)
#define OTHER_SAVED (PROF_CALLEE_SAVED & ~PROF_REGISTER_BIT(PROF_FP))

prof_branch prof_call_before(const prof_loaded_object *object, uintptr_t address)
{
    prof_cursor bytes = prof_image_bytes(&object->image, address - PROF_LONGEST_CALL);
    const uint8_t *code = prof_cursor_take(&bytes, PROF_LONGEST_CALL);

    return code != NULL ? prof_decode_call(code) : (prof_branch){PROF_BRANCH_NONE, 0};
}

prof_code_range prof_function_at(const prof_loaded_object *object, uintptr_t address)
{
    uintptr_t bias = object->image.bias;
    uint64_t start;
    uint64_t end;

    if (!prof_find_function(&object->tables, address - bias, &start, &end)) {
        return (prof_code_range){0};
    }
    return (prof_code_range){bias + start, bias + end};
}

uintptr_t prof_branch_target(const prof_loaded_object *object, prof_branch branch)
{
    if (branch.kind == PROF_BRANCH_DIRECT) {
        prof_branch stub = prof_decode_stub(prof_image_bytes(&object->image, branch.address));

        branch = stub.kind == PROF_BRANCH_NONE ? branch : stub;
    }
    if (branch.kind == PROF_BRANCH_BY_SLOT) {
        prof_cursor slot = prof_image_bytes(&object->image, branch.address);
        return prof_cursor_u64(&slot);
    }
    return branch.address;
}

static bool is_sigreturn(prof_cursor code)
{
    const uint8_t *bytes = prof_cursor_take(&code, SIGRETURN_SIZE);

    return bytes != NULL && memcmp(bytes, PROF_SIGRETURN_CODE, SIGRETURN_SIZE) == 0;
}

/* Needs no tables, which musl and arm64 kernels do not give their signal trampolines. */
static prof_step_result step_over_signal(prof_walker *walker)
{
    uintptr_t sp = walker->registers.value[PROF_SP];
    uintptr_t context = sp + PROF_SIGNAL_CONTEXT_OFFSET;
    uint64_t pc;
    uint64_t interrupted_sp;

    if (!prof_stack_read(&walker->stack, context + prof_context_offset(PROF_REGISTER_COUNT), &pc) ||
        !prof_stack_read(&walker->stack, context + prof_context_offset(PROF_SP), &interrupted_sp) ||
        interrupted_sp <= sp) {
        return PROF_STEP_FAILED;
    }
    prof_walker_place(walker, pc, interrupted_sp, true);
    for (unsigned number = 0; number < PROF_REGISTER_COUNT; number++) {
        if (prof_stack_read(&walker->stack, context + prof_context_offset(number),
                            &walker->registers.value[number])) {
            walker->registers.known |= PROF_REGISTER_BIT(number);
        }
    }
    return PROF_STEP_DONE;
}

/* The register's slot in a short rule, or -1 if it needs more than that. */
static int32_t slot_of(const prof_cfi_row *row, unsigned number)
{
    const int32_t word = sizeof(uint64_t);
    int32_t offset = row->operand[number];

    if (row->kind[number] == PROF_RULE_SAME) {
        return 0;
    }
    bool fits = row->kind[number] == PROF_RULE_AT_OFFSET && offset < 0 && offset % word == 0 &&
                offset / word >= -UINT16_MAX;
    return fits ? -(offset / word) : -1;
}

static void cache_saved(uint64_t key, const prof_cfi_row *row)
{
    prof_short_rule saved = {.word = 0};
    prof_short_rule cached;
    unsigned shift = 0;

    PROF_FOR_EACH_REGISTER(number, OTHER_SAVED)
    {
        int32_t slot = slot_of(row, number);
        int32_t field = slot - slot_of(row, PROF_RA) + PROF_SAVED_BIAS;

        if (slot < 0 || (slot > 0 && (field <= 0 || field >= 2 * PROF_SAVED_BIAS))) {
            return;
        }
        saved.word |= (uint64_t)(slot > 0 ? field : 0) << shift;
        shift += PROF_SAVED_BITS;
    }
    /* The top bit keeps the entry from looking empty. */
    saved.word |= UINT64_C(1) << 63;
    if (!prof_rule_cache_get(~key, &cached)) {
        prof_rule_cache_put(~key, saved);
    }
}

bool prof_step_restore_saved(prof_walker *walker, uint64_t ra_address)
{
    prof_registers *registers = &walker->registers;
    prof_short_rule saved;

    if (!prof_rule_cache_get(~prof_walker_cache_key(walker), &saved)) {
        return false;
    }
    PROF_FOR_EACH_REGISTER(number, OTHER_SAVED)
    {
        uint64_t field = saved.word & ((1 << PROF_SAVED_BITS) - 1);
        uint64_t address = ra_address - (field - PROF_SAVED_BIAS) * sizeof(uint64_t);

        saved.word >>= PROF_SAVED_BITS;
        if (field != 0 && prof_stack_read(&walker->stack, address, &registers->value[number])) {
            registers->known |= PROF_REGISTER_BIT(number);
        } else if (field != 0) {
            registers->known &= ~PROF_REGISTER_BIT(number);
        }
    }
    return true;
}

static void cache_if_short(uint64_t key, const prof_cfi_row *row)
{
    int32_t ra_slot = slot_of(row, PROF_RA);
    int32_t fp_slot = slot_of(row, PROF_FP);
    prof_short_rule rule = {.word = 0};
    prof_short_rule cached;

    if (row->kind[PROF_RA] == PROF_RULE_UNDEFINED) {
        rule.cfa_base = PROF_CFA_OUTERMOST;
    } else if (row->cfa_expression == 0 && row->kind[PROF_SP] == PROF_RULE_SAME &&
               (row->cfa_register == PROF_SP || row->cfa_register == PROF_FP) &&
               row->cfa_offset >= 0 && row->cfa_offset < MAX_SHORT_OFFSET && ra_slot >= 0 &&
               fp_slot >= 0) {
        rule.cfa_base = row->cfa_register == PROF_SP ? PROF_CFA_FROM_SP : PROF_CFA_FROM_FP;
        rule.cfa_offset = row->cfa_offset;
        rule.ra_slot = ra_slot;
        rule.fp_slot = fp_slot;
    }
    if (rule.word != 0 && !prof_rule_cache_get(key, &cached)) {
        prof_rule_cache_put(key, rule);
    }
}

/* Not inlined, so that its locals and the interpreter's are never on the stack together. */
__attribute__((noinline)) static prof_step_result
step_by_row(prof_walker *walker, const prof_cfi_row *row, bool is_signal_frame)
{
    prof_registers caller = walker->registers;
    uint64_t sp = caller.value[PROF_SP];
    prof_step_result result = prof_cfi_apply(&walker->object.tables, row, &walker->stack, &caller);

    if (result != PROF_STEP_DONE) {
        return result;
    }
    /* Every step but a leaf's must climb, so that a walk ends. */
    if (caller.value[PROF_SP] < sp || (caller.value[PROF_SP] == sp && !walker->interrupted)) {
        return PROF_STEP_FAILED;
    }
    if (!is_signal_frame) {
        caller.known &= ~PROF_REGISTER_BIT(PROF_RA);
    }
    walker->registers = caller;
    walker->interrupted = is_signal_frame;
    return PROF_STEP_DONE;
}

prof_step_result prof_step_by_tables(prof_walker *walker)
{
    const prof_loaded_object *object = &walker->object;
    uintptr_t pc = walker->registers.pc;
    uint64_t address = prof_walker_address(walker) - object->image.bias;
    prof_frame_entry entry;
    prof_cfi_row row;

    if (is_sigreturn(prof_image_bytes(&object->image, pc))) {
        return step_over_signal(walker);
    }
    bool found = prof_find_frame_entry(&object->tables, address, &entry);
    bool is_signal_frame = found && entry.is_signal_frame;
    prof_branch call = {PROF_BRANCH_NONE, 0};
    if (!walker->interrupted && !is_signal_frame) {
        call = prof_call_before(object, pc);
        if (call.kind == PROF_BRANCH_NONE) {
            return PROF_STEP_NOT_A_CALLER;
        }
    }
    if (found ? !prof_cfi_find_row(&object->tables, &entry, address, &row)
              : !object->is_musl || !prof_infer_row(prof_image_bytes(&object->image, object->text),
                                                    pc, call, &row)) {
        return PROF_STEP_FAILED;
    }
    if (!is_signal_frame) {
        cache_if_short(prof_walker_cache_key(walker), &row);
        if (walker->restores_all) {
            cache_saved(prof_walker_cache_key(walker), &row);
        }
    }
    return step_by_row(walker, &row, is_signal_frame);
}

/*
 * The kernel copies, since another thread may unmap the code at any moment. Under a seccomp filter
 * a thread that walks its own stack reads directly: the code that it will return to stays mapped.
 */
static bool copy_code(const prof_stack *stack, uintptr_t address, uint8_t *out, size_t size)
{
    if ((uintptr_t)stack->bytes != stack->address || prof_copy_is_harmless()) {
        return prof_copy_memory(address, out, size) == size;
    }
    return prof_copy_if_readable(address, out, size);
}

prof_step_result prof_step_outside_objects(prof_walker *walker)
{
    uintptr_t pc = walker->registers.pc;
    uint8_t code[SIGRETURN_SIZE];

    if (walker->interrupted) {
        return PROF_STEP_FAILED;
    }
    if (pc - walker->stack.address < walker->stack.size) {
        return PROF_STEP_NOT_A_CALLER;
    }
    if (copy_code(&walker->stack, pc - PROF_LONGEST_CALL, code, PROF_LONGEST_CALL) &&
        prof_decode_call(code).kind != PROF_BRANCH_NONE) {
        return PROF_STEP_FAILED;
    }
    /* Emulators keep the signal trampoline on an anonymous page. */
    if (copy_code(&walker->stack, pc, code, sizeof(code)) &&
        is_sigreturn(prof_cursor_over(code, sizeof(code)))) {
        return step_over_signal(walker);
    }
    return PROF_STEP_NOT_A_CALLER;
}
