/* .eh_frame_hdr and .eh_frame. The same bytes are the stack that their rules are applied to. */
#include "fuzz.h"
#include "unwind/cfi.h"

#define TABLES 0x10000
#define CODE 0x11000
#define STACK 0x7000

static void step(const prof_frame_tables *tables, const prof_cfi_row *row, uint64_t known)
{
    prof_stack stack = {STACK, tables->bytes, tables->size};
    prof_registers before = {.pc = CODE, .known = known};

    for (unsigned number = 0; number < PROF_REGISTER_COUNT; number++) {
        before.value[number] = STACK + 8 * number;
    }
    prof_registers after = before;
    if (prof_cfi_apply(tables, row, &stack, &after) != PROF_STEP_DONE) {
        assert(memcmp(&after, &before, sizeof(before)) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_frame_tables tables = {data, size, TABLES, TABLES};

    for (uint64_t address = CODE; address < CODE + 0x100; address += 0x3f) {
        uint64_t start = 0;
        uint64_t end = UINT64_MAX;
        prof_frame_entry entry;
        prof_cfi_row row;

        if (!prof_find_frame_entry(&tables, address, &entry)) {
            prof_narrow_to_gap(&tables, address, &start, &end);
            continue;
        }
        assert(prof_find_function(&tables, address, &start, &end));
        assert(start <= address && address < end);
        if (prof_cfi_find_row(&tables, &entry, address, &row)) {
            step(&tables, &row, PROF_ALL_REGISTERS);
            step(&tables, &row, PROF_REGISTER_BIT(PROF_SP));
        }
    }
    return 0;
}
