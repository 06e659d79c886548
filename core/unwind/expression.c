#include "unwind/expression.h"

#include <dwarf.h>

#define MAX_VALUES 16
#define MAX_OPERATIONS 128 /* branches can loop */

/* Every error fails `code`. */
typedef struct {
    prof_cursor whole;
    prof_cursor code;
    const prof_registers *registers;
    const prof_stack *stack;
    bool needs_register;
    size_t count;
    uint64_t values[MAX_VALUES];
} evaluator;

static uint64_t fail(evaluator *e)
{
    prof_cursor_fail(&e->code);
    return 0;
}

static void push(evaluator *e, uint64_t value)
{
    if (e->count == MAX_VALUES) {
        fail(e);
    } else {
        e->values[e->count++] = value;
    }
}

static uint64_t pop(evaluator *e)
{
    return e->count > 0 ? e->values[--e->count] : fail(e);
}

static uint64_t peek(evaluator *e, size_t depth)
{
    return depth < e->count ? e->values[e->count - 1 - depth] : fail(e);
}

/* Moves the top value below the `depth` values under it. */
static void sink(evaluator *e, size_t depth)
{
    uint64_t top = peek(e, 0);

    if (depth >= e->count) {
        fail(e);
        return;
    }
    for (size_t i = 1; i <= depth; i++) {
        e->values[e->count - i] = e->values[e->count - i - 1];
    }
    e->values[e->count - 1 - depth] = top;
}

static uint64_t register_plus_offset(evaluator *e, uint64_t number)
{
    if (!prof_register_is_known(e->registers, number)) {
        e->needs_register = true;
        return fail(e);
    }
    return e->registers->value[number] + (uint64_t)prof_cursor_sleb(&e->code);
}

static uint64_t dereference(evaluator *e, unsigned size)
{
    uint64_t word;

    if (size == 0 || size > sizeof(word) || !prof_stack_read(e->stack, pop(e), &word)) {
        return fail(e);
    }
    return word & UINT64_MAX >> (64 - 8 * size);
}

static void branch(evaluator *e, bool taken)
{
    int16_t distance = (int16_t)prof_cursor_u16(&e->code);
    uint64_t target = e->whole.left - e->code.left + (uint64_t)distance;

    if (taken && !e->code.failed) {
        e->code = e->whole;
        prof_cursor_take(&e->code, target);
    }
}

static uint64_t combine(evaluator *e, uint8_t opcode)
{
    uint64_t right = pop(e);
    uint64_t left = pop(e);

    switch (opcode) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_div:
        if (right == UINT64_MAX) { /* the smallest number divided by -1 would trap */
            return -left;
        }
        return right == 0 ? fail(e) : (uint64_t)((int64_t)left / (int64_t)right);
    case DW_OP_mod:
        return right == 0 ? fail(e) : left % right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)((int64_t)left >> (right < 64 ? right : 63));
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    case DW_OP_le:
        return (int64_t)left <= (int64_t)right;
    case DW_OP_gt:
        return (int64_t)left > (int64_t)right;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    default:
        return fail(e);
    }
}

/* The operations that push one value. */
static uint64_t compute(evaluator *e, uint8_t opcode)
{
    uint64_t value;

    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) {
        return opcode - DW_OP_lit0;
    }
    if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31) {
        return register_plus_offset(e, opcode - DW_OP_breg0);
    }
    switch (opcode) {
    case DW_OP_bregx:
        return register_plus_offset(e, prof_cursor_uleb(&e->code));
    case DW_OP_const1u:
        return prof_cursor_u8(&e->code);
    case DW_OP_const1s:
        return (uint64_t)(int8_t)prof_cursor_u8(&e->code);
    case DW_OP_const2u:
        return prof_cursor_u16(&e->code);
    case DW_OP_const2s:
        return (uint64_t)(int16_t)prof_cursor_u16(&e->code);
    case DW_OP_const4u:
        return prof_cursor_u32(&e->code);
    case DW_OP_const4s:
        return (uint64_t)(int32_t)prof_cursor_u32(&e->code);
    case DW_OP_const8u:
    case DW_OP_const8s:
        return prof_cursor_u64(&e->code);
    case DW_OP_constu:
    case DW_OP_consts:
        return prof_cursor_leb128(&e->code, opcode == DW_OP_consts);
    case DW_OP_dup:
        return peek(e, 0);
    case DW_OP_over:
        return peek(e, 1);
    case DW_OP_pick:
        return peek(e, prof_cursor_u8(&e->code));
    case DW_OP_deref:
        return dereference(e, sizeof(uint64_t));
    case DW_OP_deref_size:
        return dereference(e, prof_cursor_u8(&e->code));
    case DW_OP_plus_uconst:
        value = pop(e);
        return value + prof_cursor_uleb(&e->code);
    case DW_OP_abs:
        value = pop(e);
        return (int64_t)value < 0 ? -value : value;
    case DW_OP_neg:
        return -pop(e);
    case DW_OP_not:
        return ~pop(e);
    default:
        return combine(e, opcode);
    }
}

static void operate(evaluator *e, uint8_t opcode)
{
    switch (opcode) {
    case DW_OP_nop:
        break;
    case DW_OP_drop:
        pop(e);
        break;
    case DW_OP_swap:
        sink(e, 1);
        break;
    case DW_OP_rot:
        sink(e, 2);
        break;
    case DW_OP_skip:
        branch(e, true);
        break;
    case DW_OP_bra:
        branch(e, pop(e) != 0);
        break;
    default:
        push(e, compute(e, opcode));
    }
}

prof_step_result prof_evaluate(prof_cursor code, const prof_registers *registers,
                               const prof_stack *stack, const uint64_t *first, uint64_t *value)
{
    evaluator e = {.whole = code, .code = code, .registers = registers, .stack = stack};

    if (first != NULL) {
        push(&e, *first);
    }
    for (unsigned done = 0; done < MAX_OPERATIONS && e.code.left > 0; done++) {
        operate(&e, prof_cursor_u8(&e.code));
    }
    *value = pop(&e);
    if (e.needs_register) {
        return PROF_STEP_NEEDS_REGISTER;
    }
    return e.code.failed || e.code.left > 0 ? PROF_STEP_FAILED : PROF_STEP_DONE;
}
