#include "unwind/evidence_aarch64.h"

#define INSTRUCTION 4
#define NEARBY 12 /* instructions */

static const uint32_t SVC = 0xd4000001;

static uint32_t instruction_at(const prof_loaded_object *object, uintptr_t address)
{
    prof_cursor code = prof_image_bytes(&object->image, address);

    return prof_cursor_u32(&code);
}

static prof_code_range find_function(uintptr_t address, prof_loaded_object *object)
{
    return address != 0 && prof_objects_find(address, object) ? prof_function_at(object, address)
                                                              : (prof_code_range){0};
}

/* Returns where the first call in `code` returns to, or 0. */
static uintptr_t first_call(const prof_loaded_object *object, prof_code_range code)
{
    for (uintptr_t pc = code.start + INSTRUCTION; pc <= code.end; pc += INSTRUCTION) {
        if (prof_call_before(object, pc).kind != PROF_BRANCH_NONE) {
            return pc;
        }
    }
    return 0;
}

/* Returns where the function at `entry` saves its return address, from its caller's sp; or 0. */
static intptr_t return_offset(uintptr_t entry)
{
    prof_loaded_object object = {0};
    prof_code_range function = find_function(entry, &object);
    uintptr_t pc = first_call(&object, function);
    prof_frame_entry rules;
    prof_cfi_row row;

    if (pc == 0) {
        return 0;
    }
    uint64_t address = pc - 1 - object.image.bias;
    return prof_find_frame_entry(&object.tables, address, &rules) &&
                   prof_cfi_find_row(&object.tables, &rules, address, &row) &&
                   row.kind[PROF_RA] == PROF_RULE_AT_OFFSET
               ? row.operand[PROF_RA]
               : 0;
}

bool prof_saves_return_at(uintptr_t entry, uintptr_t sp, uintptr_t slot)
{
    intptr_t offset = return_offset(entry);

    return offset != 0 && slot == sp + (uintptr_t)offset;
}

/* Returns the address of the system call that the code at `pc` runs straight into, or 0. */
static uintptr_t system_call_ahead(const prof_loaded_object *object, uintptr_t pc)
{
    for (int i = 0; i < NEARBY; i++, pc += INSTRUCTION) {
        uint32_t word = instruction_at(object, pc);

        if ((word & 0x1c000000) == 0x14000000) { /* a branch or a system instruction */
            return word == SVC ? pc : 0;
        }
    }
    return 0;
}

bool prof_leaves_witness(const prof_loaded_object *object, uintptr_t pc)
{
    uintptr_t svc = system_call_ahead(object, pc);

    if (svc == 0) {
        return false;
    }
    uintptr_t after =
        first_call(object, (prof_code_range){svc, svc + (uintptr_t)NEARBY * INSTRUCTION});
    intptr_t offset = return_offset(prof_callee_of(object, pc));

    return after != 0 && offset != 0 && offset == return_offset(prof_callee_of(object, after));
}

bool prof_function_leaves_witness(uintptr_t address)
{
    prof_loaded_object object;
    prof_code_range rest = find_function(address, &object);

    while ((rest.start = first_call(&object, rest)) != 0) {
        if (prof_leaves_witness(&object, rest.start)) {
            return true;
        }
    }
    return false;
}

bool prof_function_enters_kernel(uintptr_t address)
{
    prof_loaded_object object;
    prof_code_range function = find_function(address, &object);

    for (uintptr_t pc = function.start; pc < function.end; pc += INSTRUCTION) {
        if (instruction_at(&object, pc) == SVC) {
            return true;
        }
    }
    return false;
}

prof_code_range prof_function_behind(uintptr_t entry)
{
    prof_loaded_object object;
    prof_code_range function = find_function(entry, &object);

    if (function.end == 0 || first_call(&object, function) != 0) {
        return (prof_code_range){0};
    }
    prof_branch jump =
        prof_decode_jump(prof_image_bytes(&object.image, function.end - INSTRUCTION));
    return prof_code_holds(function, jump.address) ? (prof_code_range){0}
                                                   : find_function(jump.address, &object);
}
