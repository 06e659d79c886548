#include "unwind/guess_aarch64.h"

#define INSTRUCTION 4
#define LONGEST_STUB 7 /* instructions */
#define LARGEST_FRAME 1024

static const uint32_t PUSH_X16_X30 = 0xa9bf7bf0;
static const uint32_t BR_X17 = 0xd61f0220;

/* What a function saves first, and x29 then points to. */
typedef struct {
    uint64_t fp;
    uint64_t ra;
} frame_record;

static uint32_t instruction_at(const prof_walker *walker, uintptr_t address)
{
    prof_cursor code = prof_image_bytes(&walker->object.image, address);

    return prof_cursor_u32(&code);
}

static bool belongs_in_stub(uint32_t word)
{
    return word == PUSH_X16_X30 ||              /* only the stub that calls the loader */
           word == 0xd503245f ||                /* bti c */
           (word & 0x9f00001f) == 0x90000010 || /* adrp x16 */
           (word & 0xffc003ff) == 0xf9400211 || /* ldr x17, [x16, offset] */
           (word & 0xffc003ff) == 0x91000210 || /* add x16, x16, offset */
           word == 0xd503219f;                  /* autia1716 */
}

/* Follows a stub's instructions forwards or backwards, and tells whether they lead to `wanted`. */
static bool stub_leads_to(const prof_walker *walker, uintptr_t from, intptr_t step, uint32_t wanted)
{
    for (int i = 0; i < LONGEST_STUB; i++, from += (uintptr_t)step) {
        uint32_t word = instruction_at(walker, from);

        if (word == wanted || !belongs_in_stub(word)) {
            return word == wanted;
        }
    }
    return false;
}

bool prof_step_out_of_stub(prof_walker *walker)
{
    uintptr_t pc = walker->registers.pc;

    if (!walker->interrupted || !prof_register_is_known(&walker->registers, PROF_RA) ||
        !stub_leads_to(walker, pc, INSTRUCTION, BR_X17)) {
        return false;
    }
    if (stub_leads_to(walker, pc - INSTRUCTION, -INSTRUCTION, PUSH_X16_X30)) {
        walker->registers.value[PROF_SP] += 2 * sizeof(uint64_t);
    }
    walker->registers.pc = prof_strip_signature(walker->registers.value[PROF_RA]);
    walker->registers.known &= ~PROF_REGISTER_BIT(PROF_RA);
    walker->interrupted = false;
    return true;
}

static bool read_record(const prof_walker *walker, uintptr_t address, frame_record *record)
{
    if (!prof_stack_read(&walker->stack, address, &record->fp) ||
        !prof_stack_read(&walker->stack, address + sizeof(record->fp), &record->ra)) {
        return false;
    }
    record->ra = prof_strip_signature(record->ra);
    return true;
}

uintptr_t prof_sp_by_record(uintptr_t pc, uintptr_t fp, uintptr_t lowest_sp)
{
    prof_loaded_object object;
    prof_frame_entry entry;
    prof_cfi_row row;

    if (!prof_objects_may_hold(pc - 1) || !prof_is_readable(pc - 1, 1) ||
        !prof_objects_find(pc - 1, &object)) {
        return 0;
    }
    uint64_t address = pc - 1 - object.image.bias;
    if (!prof_find_frame_entry(&object.tables, address, &entry) ||
        !prof_cfi_find_row(&object.tables, &entry, address, &row) || row.cfa_expression != 0 ||
        row.kind[PROF_FP] != PROF_RULE_AT_OFFSET || row.kind[PROF_RA] != PROF_RULE_AT_OFFSET ||
        (int64_t)row.operand[PROF_RA] - row.operand[PROF_FP] != sizeof(uint64_t)) {
        return 0;
    }
    uintptr_t cfa = fp - (uintptr_t)row.operand[PROF_FP];
    uintptr_t sp = row.cfa_register == PROF_SP ? cfa - (uintptr_t)row.cfa_offset : lowest_sp;

    return sp >= lowest_sp && sp <= fp ? sp : 0;
}

/* A caller without a frame pointer, such as LuaJIT, is taken to begin at `lowest_sp`. */
static prof_guess guess(frame_record record, uintptr_t lowest_sp, bool is_sure)
{
    uintptr_t sp = prof_sp_by_record(record.ra, record.fp, lowest_sp);

    return (prof_guess){record.ra, sp != 0 ? sp : lowest_sp, record.fp, is_sure && sp != 0};
}

/* Code that has made a call has saved its return address: in that record, or else below it. */
static bool may_have_saved_below(const prof_walker *lost, uintptr_t record)
{
    uintptr_t sp = lost->registers.value[PROF_SP];
    bool may_have = record - sp > LARGEST_FRAME;

    for (uint64_t word; !may_have && sp < record; sp += sizeof(word)) {
        may_have = !prof_stack_read(&lost->stack, sp, &word) ||
                   prof_objects_may_hold(prof_strip_signature(word) - 1);
    }
    return may_have;
}

size_t prof_guess_callers(const prof_walker *lost, bool has_called,
                          prof_guess guesses[PROF_MAX_GUESSES])
{
    const prof_registers *registers = &lost->registers;
    uintptr_t sp = registers->value[PROF_SP];
    uintptr_t fp = registers->value[PROF_FP];
    uintptr_t link = prof_strip_signature(registers->value[PROF_RA]);
    bool has_link = !has_called && prof_register_is_known(registers, PROF_RA);
    frame_record record;
    size_t count = 0;

    if (!prof_register_is_known(registers, PROF_FP)) {
        return 0;
    }
    bool has_record = fp >= sp && read_record(lost, fp, &record);
    bool is_own_record = has_record && (has_link ? record.ra == link
                                                 : has_called && !may_have_saved_below(lost, fp));
    if (has_link && !is_own_record) {
        guesses[count++] = guess((frame_record){fp, link}, sp, true);
    }
    if (has_record) {
        guesses[count++] = guess(record, fp + sizeof(record), is_own_record);
    }
    return count;
}
