/* Moves from one frame to its caller. Signal-safe. */
#ifndef PROF_UNWIND_STEP_H
#define PROF_UNWIND_STEP_H

#include "unwind/cfi.h"
#include "unwind/objects.h"
#include "unwind/rule_cache.h"

typedef struct {
    uintptr_t start;
    uintptr_t end;
} prof_code_range;

typedef struct {
    prof_registers registers;
    bool interrupted;  /* the pc is the next instruction to run, not a return address */
    bool thorough;     /* skip the cache */
    bool restores_all; /* every callee-saved register, and not only the frame pointer */
    prof_stack stack;
    prof_loaded_object object; /* the last one met */
} prof_walker;

/* Returns an address inside the instruction that the walker's frame is executing. */
static inline uintptr_t prof_walker_address(const prof_walker *walker)
{
    return walker->registers.pc - !walker->interrupted;
}

/* Sets `walker->object` to the object of the current frame. False if it has none. */
static inline bool prof_walker_locate(prof_walker *walker)
{
    uintptr_t address = prof_walker_address(walker);

    return prof_object_holds(&walker->object, address) ||
           prof_objects_find(address, &walker->object);
}

/* Puts the walker in a frame of which nothing else is known. */
static inline void prof_walker_place(prof_walker *walker, uintptr_t pc, uintptr_t sp,
                                     bool interrupted)
{
    walker->registers.pc = pc;
    walker->registers.value[PROF_SP] = sp;
    walker->registers.known = PROF_REGISTER_BIT(PROF_SP);
    walker->interrupted = interrupted;
}

/* Decodes the call that returns to `address`, which is in `object`. */
prof_branch prof_call_before(const prof_loaded_object *object, uintptr_t address);

/* Returns where a `branch` in `object` goes, through the PLT if need be; 0 if that is unknown. */
uintptr_t prof_branch_target(const prof_loaded_object *object, prof_branch branch);

/* The same for the call that returns to `address`. */
static inline uintptr_t prof_callee_of(const prof_loaded_object *object, uintptr_t address)
{
    return prof_branch_target(object, prof_call_before(object, address));
}

/* Returns the function of `object` that holds `address`. It is empty if no FDE covers that. */
prof_code_range prof_function_at(const prof_loaded_object *object, uintptr_t address);

static inline bool prof_code_holds(prof_code_range code, uintptr_t address)
{
    return address >= code.start && address < code.end;
}

/* Moves `walker` to its caller by .eh_frame. It stays put unless the result is PROF_STEP_DONE. */
prof_step_result prof_step_by_tables(prof_walker *walker);
prof_step_result prof_step_outside_objects(prof_walker *walker);

static inline uint64_t prof_walker_cache_key(const prof_walker *walker)
{
    return walker->object.build_hash + (prof_walker_address(walker) - walker->object.image.bias);
}

/* Restores the callee-saved registers other than the frame pointer. False if not cached. */
bool prof_step_restore_saved(prof_walker *walker, uint64_t ra_address);

/* Moves a located `walker` to its caller by the cached rule, or else by the tables. */
__attribute__((always_inline)) static inline prof_step_result prof_step(prof_walker *walker)
{
    prof_registers *registers = &walker->registers;
    prof_short_rule rule;

    if (walker->thorough || !prof_rule_cache_get(prof_walker_cache_key(walker), &rule)) {
        return prof_step_by_tables(walker);
    }
    if (rule.cfa_base == PROF_CFA_OUTERMOST) {
        return PROF_STEP_OUTERMOST;
    }

    uint64_t known = registers->known & (PROF_REGISTER_BIT(PROF_SP) | PROF_REGISTER_BIT(PROF_FP));
    uint64_t sp = registers->value[PROF_SP];
    uint64_t fp = registers->value[PROF_FP];
    uint64_t ra = registers->value[PROF_RA];
    uint64_t cfa = sp + rule.cfa_offset;
    if (rule.cfa_base == PROF_CFA_FROM_FP) {
        if (!prof_register_is_known(registers, PROF_FP)) {
            return PROF_STEP_NEEDS_REGISTER;
        }
        cfa = fp + rule.cfa_offset;
    }
    if (rule.ra_slot == 0
            ? !prof_register_is_known(registers, PROF_RA) || cfa < sp
            : cfa <= sp || !prof_stack_read(&walker->stack, cfa - rule.ra_slot * sizeof(ra), &ra)) {
        return prof_step_by_tables(walker);
    }
    if (rule.fp_slot != 0) {
        if (!prof_stack_read(&walker->stack, cfa - rule.fp_slot * sizeof(fp), &fp)) {
            return prof_step_by_tables(walker);
        }
        known |= PROF_REGISTER_BIT(PROF_FP);
    }
    if (walker->restores_all) {
        if (!prof_step_restore_saved(walker, cfa - rule.ra_slot * sizeof(ra))) {
            return prof_step_by_tables(walker);
        }
        known |= registers->known & PROF_CALLEE_SAVED;
    }
    registers->pc = prof_strip_signature(ra);
    registers->known = known;
    registers->value[PROF_SP] = cfa;
    registers->value[PROF_FP] = fp;
    walker->interrupted = false;
    return PROF_STEP_DONE;
}

#endif
