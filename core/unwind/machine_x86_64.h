/* Included by machine.h only. */
#ifndef PROF_UNWIND_MACHINE_X86_64_H
#define PROF_UNWIND_MACHINE_X86_64_H

enum {
    PROF_FP = 6,
    PROF_SP = 7,
    PROF_RA = 16,
    PROF_REGISTER_COUNT = 17,
    PROF_RESULT = 0,                  /* of a system call */
    PROF_SECOND_ARGUMENT = 4,         /* of a system call, which preserves it */
    PROF_CAPTURED_REGISTERS = 0xf0c8, /* rbx, rbp, rsp and r12 to r15 */
    PROF_RED_ZONE = 128,
    PROF_CALL_PUSHES = 8, /* bytes */
    PROF_LONGEST_CALL = 7,
    PROF_CODE_ALIGNMENT = 1,
    PROF_SIGNAL_CONTEXT_OFFSET = 0, /* from the stack pointer when a handler has returned */
};

/* mov $SYS_rt_sigreturn, %rax; syscall */
#define PROF_SIGRETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

/* Where a ucontext_t keeps a register; PROF_REGISTER_COUNT stands for the program counter. */
static inline size_t prof_context_offset(unsigned number)
{
    static const uint8_t order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_RIP};

    return offsetof(ucontext_t, uc_mcontext.gregs) + order[number] * sizeof(uint64_t);
}

/* Stores PROF_CAPTURED_REGISTERS and returns the program counter at which they held. */
__attribute__((always_inline)) static inline uintptr_t
prof_capture_registers(uint64_t (*value)[PROF_REGISTER_COUNT])
{
    uintptr_t pc;

    __asm__ volatile("mov %%rbx, 24(%2)\n\t"
                     "mov %%rbp, 48(%2)\n\t"
                     "mov %%rsp, 56(%2)\n\t"
                     "mov %%r12, 96(%2)\n\t"
                     "mov %%r13, 104(%2)\n\t"
                     "mov %%r14, 112(%2)\n\t"
                     "mov %%r15, 120(%2)\n\t"
                     "lea 0(%%rip), %0"
                     : "=a"(pc), "+m"(*value)
                     : "r"(value));
    return pc;
}

static inline uintptr_t prof_strip_signature(uintptr_t return_address)
{
    return return_address;
}

/* Reads the 32-bit distance that ends an instruction. */
static inline prof_branch prof_relative_branch(prof_cursor code, bool by_slot)
{
    int32_t distance = (int32_t)prof_cursor_u32(&code);

    if (code.failed) {
        return (prof_branch){PROF_BRANCH_NONE, 0};
    }
    return (prof_branch){by_slot ? PROF_BRANCH_BY_SLOT : PROF_BRANCH_DIRECT,
                         (uintptr_t)code.next + (uintptr_t)distance};
}

/* The length of an instruction made of one opcode byte and this operand. */
static inline size_t prof_instruction_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6;
    bool has_sib = mode != 3 && (modrm & 7) == 4;
    bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;

    return 2 + has_sib + (mode == 1) + (mode == 2 || has_no_base ? 4 : 0);
}

/* The call that ends where the PROF_LONGEST_CALL bytes of `code` end. */
static inline prof_branch prof_decode_call(const uint8_t *code)
{
    const uint8_t *end = code + PROF_LONGEST_CALL;
    prof_cursor distance = prof_cursor_over(end - 4, 4);

    if (end[-6] == 0xff && end[-5] == 0x15) {
        return prof_relative_branch(distance, true);
    }
    /* No object is 256 MB long; this tells most chance 0xe8 bytes from calls. */
    bool is_direct = end[-5] == 0xe8;
    if (is_direct && (end[-1] < 0x10 || end[-1] >= 0xf0)) {
        return prof_relative_branch(distance, false);
    }
    for (size_t length = 2; length <= PROF_LONGEST_CALL; length++) {
        const uint8_t *start = end - length;

        if (start[0] == 0xff && (start[1] & 0x38) == 0x10 &&
            prof_instruction_length(start[1], length > 2 ? start[2] : 0) == length) {
            return (prof_branch){PROF_BRANCH_COMPUTED, 0};
        }
    }
    return is_direct ? prof_relative_branch(distance, false) : (prof_branch){PROF_BRANCH_NONE, 0};
}

/* The long jump, conditional or not, at the start of `code`. */
static inline prof_branch prof_decode_jump(prof_cursor code)
{
    uint8_t opcode = prof_cursor_u8(&code);

    if (opcode == 0xe9 || (opcode == 0x0f && (prof_cursor_u8(&code) & 0xf0) == 0x80)) {
        return prof_relative_branch(code, false);
    }
    return (prof_branch){PROF_BRANCH_NONE, 0};
}

/* The jump of any form at the start of `code`, as a tail call may have it. */
static inline prof_branch prof_decode_any_jump(prof_cursor code)
{
    prof_branch long_jump = prof_decode_jump(code);
    uint8_t opcode = prof_cursor_u8(&code);
    uint8_t operand = prof_cursor_u8(&code);

    if (opcode == 0xeb || (opcode & 0xf0) == 0x70) {
        return (prof_branch){PROF_BRANCH_DIRECT, (uintptr_t)code.next + (uintptr_t)(int8_t)operand};
    }
    if (opcode == 0xff && operand == 0x25) {
        return prof_relative_branch(code, true);
    }
    return opcode == 0xff && (operand & 0x38) == 0x20 ? (prof_branch){PROF_BRANCH_COMPUTED, 0}
                                                      : long_jump;
}

/* The jump of the PLT stub at the start of `code`. */
static inline prof_branch prof_decode_stub(prof_cursor code)
{
    const uint32_t endbr64 = 0xfa1e0ff3;
    const uint8_t bnd_prefix = 0xf2;
    prof_cursor ahead = code;

    if (prof_cursor_u32(&ahead) == endbr64) {
        code = ahead;
    }
    uint8_t opcode = prof_cursor_u8(&code);
    if (opcode == bnd_prefix) {
        opcode = prof_cursor_u8(&code);
    }
    if (opcode == 0xff && prof_cursor_u8(&code) == 0x25) {
        return prof_relative_branch(code, true);
    }
    return (prof_branch){PROF_BRANCH_NONE, 0};
}

#endif
