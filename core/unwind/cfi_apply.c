/* Computes a caller's registers from a row of rules. */
#include "unwind/cfi.h"
#include "unwind/expression.h"

typedef struct {
    const prof_frame_tables *tables;
    const prof_cfi_row *row;
    const prof_stack *stack;
    const prof_registers *registers;
    uint64_t cfa;
} frame;

static prof_step_result from_register(const frame *callee, uint64_t number, uint64_t *value)
{
    if (!prof_register_is_known(callee->registers, number)) {
        return PROF_STEP_NEEDS_REGISTER;
    }
    *value = callee->registers->value[number];
    return PROF_STEP_DONE;
}

static prof_step_result from_stack(const frame *callee, uint64_t address, uint64_t *value)
{
    return prof_stack_read(callee->stack, address, value) ? PROF_STEP_DONE : PROF_STEP_FAILED;
}

static prof_step_result from_expression(const frame *callee, int32_t offset, const uint64_t *first,
                                        uint64_t *value)
{
    prof_cursor cursor = prof_cursor_over(callee->tables->bytes, callee->tables->size);

    prof_cursor_take(&cursor, (uint64_t)offset);
    prof_cursor code = prof_cursor_split(&cursor, prof_cursor_uleb(&cursor));
    return prof_evaluate(code, callee->registers, callee->stack, first, value);
}

static prof_step_result find_cfa(frame *callee)
{
    const prof_cfi_row *row = callee->row;

    if (row->cfa_expression != 0) {
        return from_expression(callee, row->cfa_expression, NULL, &callee->cfa);
    }
    prof_step_result result = from_register(callee, row->cfa_register, &callee->cfa);
    callee->cfa += (uint64_t)row->cfa_offset;
    return result;
}

static prof_step_result find_register(const frame *callee, unsigned number, uint64_t *value)
{
    int32_t operand = callee->row->operand[number];
    prof_step_result result;

    switch (callee->row->kind[number]) {
    case PROF_RULE_SAME:
        if (number == PROF_SP) {
            *value = callee->cfa;
            return PROF_STEP_DONE;
        }
        return from_register(callee, number, value);
    case PROF_RULE_AT_OFFSET:
        return from_stack(callee, callee->cfa + (uint64_t)operand, value);
    case PROF_RULE_IS_OFFSET:
        *value = callee->cfa + (uint64_t)operand;
        return PROF_STEP_DONE;
    case PROF_RULE_IN_REGISTER:
        return from_register(callee, (uint64_t)operand, value);
    case PROF_RULE_AT_EXPRESSION:
        result = from_expression(callee, operand, &callee->cfa, value);
        return result == PROF_STEP_DONE ? from_stack(callee, *value, value) : result;
    case PROF_RULE_IS_EXPRESSION:
        return from_expression(callee, operand, &callee->cfa, value);
    default:
        return PROF_STEP_FAILED;
    }
}

prof_step_result prof_cfi_apply(const prof_frame_tables *tables, const prof_cfi_row *row,
                                const prof_stack *stack, prof_registers *registers)
{
    frame callee = {.tables = tables, .row = row, .stack = stack, .registers = registers};
    prof_registers caller = {0};

    if (row->kind[PROF_RA] == PROF_RULE_UNDEFINED) {
        return PROF_STEP_OUTERMOST;
    }
    prof_step_result result = find_cfa(&callee);
    if (result != PROF_STEP_DONE) {
        return result;
    }
    for (unsigned number = 0; number < PROF_REGISTER_COUNT; number++) {
        result = find_register(&callee, number, &caller.value[number]);
        if (result == PROF_STEP_DONE) {
            caller.known |= PROF_REGISTER_BIT(number);
        } else if (number == PROF_RA || number == PROF_SP) {
            return result;
        }
    }
    caller.pc = prof_strip_signature(caller.value[PROF_RA]);
    *registers = caller;
    return PROF_STEP_DONE;
}
