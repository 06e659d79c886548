/* Splits x86-64 code into instructions. Knows no VEX or EVEX encoding. Signal-safe. */
#ifndef PROF_UNWIND_INSTRUCTION_X86_64_H
#define PROF_UNWIND_INSTRUCTION_X86_64_H

#include "unwind/cursor.h"

#define PROF_TWO_BYTE_OPCODE 0x100 /* added to the byte after 0x0f */
#define PROF_NO_OPERAND 0xff

/* Registers have the processor's numbers here, not DWARF's. */
typedef struct {
    uint16_t opcode;
    uint8_t reg;      /* ModRM's register or opcode extension, or the register in the opcode */
    uint8_t rm;       /* ModRM's other operand, if that is a register */
    uint8_t base;     /* of its memory operand, if that is just a register plus `displacement` */
    bool is_relative; /* its memory operand is relative to the next instruction */
    int32_t displacement;
    int32_t immediate; /* or a branch's distance; 0 if it has 2 or 8 bytes */
} prof_instruction;

/* Reads one instruction. False if it is unknown or cut off. */
bool prof_read_instruction(prof_cursor *code, prof_instruction *instruction);

#endif
