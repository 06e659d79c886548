/* Runs the instructions of a CIE and an FDE up to an address. */
#include "unwind/cfi.h"

#include <dwarf.h>

#define MAX_REMEMBERED 3 /* compilers nest one deep, and glibc's assembly two */
#define OPERAND_MASK 0x3f

typedef struct {
    const prof_frame_tables *tables;
    const prof_frame_entry *entry;
    prof_cursor code;
    uint64_t location;
    prof_cfi_row *row;
    prof_cfi_row initial;
    prof_cfi_row remembered[MAX_REMEMBERED];
    size_t remembered_count;
} interpreter;

static int32_t narrow(interpreter *in, uint64_t value)
{
    if ((int64_t)value != (int32_t)value) {
        prof_cursor_fail(&in->code);
    }
    return (int32_t)value;
}

static uint64_t read_factored(interpreter *in, bool is_signed)
{
    return prof_cursor_leb128(&in->code, is_signed) * (uint64_t)in->entry->data_alignment;
}

/* Steps over an expression and returns its offset in the tables. */
static uint64_t read_expression(interpreter *in)
{
    uint64_t offset = (uintptr_t)in->code.next - (uintptr_t)in->tables->bytes;

    prof_cursor_take(&in->code, prof_cursor_uleb(&in->code));
    return offset;
}

/* Rules for vector registers are dropped: no stack walk depends on them. */
static void set_rule(interpreter *in, uint64_t number, prof_rule_kind kind, uint64_t operand)
{
    if (number < PROF_REGISTER_COUNT) {
        in->row->kind[number] = kind;
        in->row->operand[number] = narrow(in, operand);
    }
}

static void restore_rule(interpreter *in, uint64_t number)
{
    if (number < PROF_REGISTER_COUNT) {
        in->row->kind[number] = in->initial.kind[number];
        in->row->operand[number] = in->initial.operand[number];
    }
}

static void read_cfa_register(interpreter *in)
{
    uint64_t number = prof_cursor_uleb(&in->code);

    in->row->cfa_register = number < PROF_REGISTER_COUNT ? number : PROF_REGISTER_COUNT;
    in->row->cfa_expression = 0;
}

static bool run_cfa_instruction(interpreter *in, uint8_t opcode)
{
    switch (opcode) {
    case DW_CFA_def_cfa:
        read_cfa_register(in);
        __attribute__((fallthrough));
    case DW_CFA_def_cfa_offset:
        in->row->cfa_offset = narrow(in, prof_cursor_uleb(&in->code));
        return true;
    case DW_CFA_def_cfa_sf:
        read_cfa_register(in);
        __attribute__((fallthrough));
    case DW_CFA_def_cfa_offset_sf:
        in->row->cfa_offset = narrow(in, read_factored(in, true));
        return true;
    case DW_CFA_def_cfa_register:
        read_cfa_register(in);
        return true;
    case DW_CFA_def_cfa_expression:
        in->row->cfa_expression = narrow(in, read_expression(in));
        return true;
    default:
        return false;
    }
}

static bool run_register_instruction(interpreter *in, uint8_t opcode)
{
    uint64_t number = prof_cursor_uleb(&in->code);

    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_rule(in, number, PROF_RULE_AT_OFFSET,
                 read_factored(in, opcode == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_rule(in, number, PROF_RULE_AT_OFFSET, -read_factored(in, false));
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        set_rule(in, number, PROF_RULE_IS_OFFSET,
                 read_factored(in, opcode == DW_CFA_val_offset_sf));
        return true;
    case DW_CFA_restore_extended:
        restore_rule(in, number);
        return true;
    case DW_CFA_undefined:
        set_rule(in, number, PROF_RULE_UNDEFINED, 0);
        return true;
    case DW_CFA_same_value:
        set_rule(in, number, PROF_RULE_SAME, 0);
        return true;
    case DW_CFA_register:
        set_rule(in, number, PROF_RULE_IN_REGISTER, prof_cursor_uleb(&in->code));
        return true;
    case DW_CFA_expression:
        set_rule(in, number, PROF_RULE_AT_EXPRESSION, read_expression(in));
        return true;
    case DW_CFA_val_expression:
        set_rule(in, number, PROF_RULE_IS_EXPRESSION, read_expression(in));
        return true;
    default:
        return false;
    }
}

static bool advance(interpreter *in, uint64_t units)
{
    in->location += units * in->entry->code_alignment;
    return true;
}

static bool run_instruction(interpreter *in, uint8_t opcode)
{
    switch (opcode > OPERAND_MASK ? opcode & ~OPERAND_MASK : opcode) {
    case DW_CFA_advance_loc:
        return advance(in, opcode & OPERAND_MASK);
    case DW_CFA_advance_loc1:
        return advance(in, prof_cursor_u8(&in->code));
    case DW_CFA_advance_loc2:
        return advance(in, prof_cursor_u16(&in->code));
    case DW_CFA_advance_loc4:
        return advance(in, prof_cursor_u32(&in->code));
    case DW_CFA_set_loc:
        in->location = prof_read_encoded(in->tables, &in->code, in->entry->pointer_encoding);
        return true;
    case DW_CFA_offset:
        set_rule(in, opcode & OPERAND_MASK, PROF_RULE_AT_OFFSET, read_factored(in, false));
        return true;
    case DW_CFA_restore:
        restore_rule(in, opcode & OPERAND_MASK);
        return true;
    case DW_CFA_remember_state:
        if (in->remembered_count == MAX_REMEMBERED) {
            return false;
        }
        in->remembered[in->remembered_count++] = *in->row;
        return true;
    case DW_CFA_restore_state:
        if (in->remembered_count == 0) {
            return false;
        }
        *in->row = in->remembered[--in->remembered_count];
        return true;
    case DW_CFA_GNU_args_size:
        prof_cursor_uleb(&in->code);
        return true;
    case DW_CFA_AARCH64_negate_ra_state: /* every return address is stripped, signed or not */
    case DW_CFA_nop:
        return true;
    default:
        return run_cfa_instruction(in, opcode) || run_register_instruction(in, opcode);
    }
}

static bool run(interpreter *in, prof_cursor code, uint64_t address)
{
    in->code = code;
    while (in->code.left > 0 && in->location <= address) {
        if (!run_instruction(in, prof_cursor_u8(&in->code))) {
            return false;
        }
    }
    return !in->code.failed;
}

bool prof_cfi_find_row(const prof_frame_tables *tables, const prof_frame_entry *entry,
                       uint64_t address, prof_cfi_row *row)
{
    interpreter in = {.tables = tables, .entry = entry, .location = entry->start, .row = row};

    *row = (prof_cfi_row){.cfa_register = PROF_REGISTER_COUNT};
    if (entry->return_column >= PROF_REGISTER_COUNT ||
        !run(&in, entry->initial_instructions, address)) {
        return false;
    }
    in.initial = *row;
    if (!run(&in, entry->instructions, address)) {
        return false;
    }

    /* Some arm64 assembly keeps its return address in another column. */
    uint64_t column = entry->return_column;
    if (column != PROF_RA) {
        bool is_same = row->kind[column] == PROF_RULE_SAME;

        row->kind[PROF_RA] = is_same ? PROF_RULE_IN_REGISTER : row->kind[column];
        row->operand[PROF_RA] = is_same ? (int32_t)column : row->operand[column];
    }
    return true;
}
