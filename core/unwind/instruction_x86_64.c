#include "unwind/instruction_x86_64.h"

#define MAX_PREFIXES 14
#define OPERAND_SIZE_PREFIX 0x66

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
};

/*
 * What follows each opcode, 16 to a row:
 *
 *   .  nothing          m  ModRM                   p  it is a prefix
 *   b  a byte           B  ModRM and a byte        x  unknown or invalid
 *   z  2 or 4 bytes     Z  ModRM and 2 or 4 bytes  w  2 bytes
 *   v  2, 4 or 8 bytes  t  like B, if a test       T  like Z, if a test
 *   3  a third opcode byte and ModRM               4  the same, and a byte
 */
static const char operands[2 * PROF_TWO_BYTE_OPCODE + 1] = "mmmmbzxxmmmmbzxx"
                                                           "mmmmbzxxmmmmbzxx"
                                                           "mmmmbzpxmmmmbzpx"
                                                           "mmmmbzpxmmmmbzpx"
                                                           "xxxxxxxxxxxxxxxx"
                                                           "................"
                                                           "xxxmppppzZbB...."
                                                           "bbbbbbbbbbbbbbbb"
                                                           "BZxBmmmmmmmmmmmx"
                                                           "..........x....."
                                                           "xxxx....bz......"
                                                           "bbbbbbbbvvvvvvvv"
                                                           "BBw.xxBZx.xx.bxx"
                                                           "mmmmxxx.mmmmmmmm"
                                                           "bbbbbbbbzzxb...."
                                                           "pxpp..tT......mm"
                                                           /* After 0x0f */
                                                           "mmmmx.xxxxx.xmxx"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "xxxxxxxxmmmmmmmm"
                                                           "x.xxxxxx3x4xxxxx"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "BBBBmmm.xxxxmmmm"
                                                           "zzzzzzzzzzzzzzzz"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "xx.mBmxxxxxmBmmm"
                                                           "mmmmmmmmmxBmmmmm"
                                                           "mmBmBBBm........"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "mmmmmmmmmmmmmmmm"
                                                           "mmmmmmmmmmmmmmmx";

static int32_t read_signed(prof_cursor *code, size_t size)
{
    if (size == sizeof(int8_t)) {
        return (int8_t)prof_cursor_u8(code);
    }
    if (size == sizeof(int32_t)) {
        return (int32_t)prof_cursor_u32(code);
    }
    prof_cursor_take(code, size);
    return 0;
}

static uint8_t extended(unsigned field, unsigned rex_bit)
{
    return (field & 7) | (rex_bit != 0 ? 8 : 0);
}

static void read_modrm(prof_cursor *code, uint8_t rex, prof_instruction *instruction)
{
    uint8_t modrm = prof_cursor_u8(code);
    unsigned mode = modrm >> 6;

    instruction->reg = extended(modrm >> 3, rex & REX_R);
    if (mode == 3) {
        instruction->rm = extended(modrm, rex & REX_B);
        return;
    }
    bool has_sib = (modrm & 7) == 4;
    uint8_t sib = has_sib ? prof_cursor_u8(code) : 0;
    uint8_t base = has_sib ? sib : modrm;
    bool has_base = mode != 0 || (base & 7) != 5;

    if (has_base && (!has_sib || extended(sib >> 3, rex & REX_X) == 4)) {
        instruction->base = extended(base, rex & REX_B);
    }
    instruction->is_relative = !has_base && !has_sib;
    instruction->displacement = read_signed(code, mode == 2 || !has_base ? 4 : mode);
}

static size_t immediate_size(char form, const prof_instruction *instruction, uint8_t rex,
                             bool is_16_bit)
{
    size_t full = is_16_bit && (rex & REX_W) == 0 ? 2 : 4;
    bool is_test = instruction->reg < 2;

    switch (form) {
    case 'b':
    case 'B':
    case '4':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return full;
    case 'v':
        return (rex & REX_W) != 0 ? 8 : full;
    case 't':
        return is_test;
    case 'T':
        return is_test ? full : 0;
    default:
        return 0;
    }
}

bool prof_read_instruction(prof_cursor *code, prof_instruction *instruction)
{
    uint16_t opcode = prof_cursor_u8(code);
    bool is_16_bit = false;
    uint8_t rex = 0;

    for (unsigned count = 0; operands[opcode] == 'p' && count < MAX_PREFIXES; count++) {
        is_16_bit |= opcode == OPERAND_SIZE_PREFIX;
        opcode = prof_cursor_u8(code);
    }
    if ((opcode & 0xf0) == 0x40) {
        rex = (uint8_t)opcode;
        opcode = prof_cursor_u8(code);
    }
    if (opcode == 0x0f) {
        opcode = PROF_TWO_BYTE_OPCODE + prof_cursor_u8(code);
    }
    *instruction = (prof_instruction){.opcode = opcode,
                                      .reg = extended(opcode, rex & REX_B),
                                      .rm = PROF_NO_OPERAND,
                                      .base = PROF_NO_OPERAND};

    char form = operands[opcode];
    if (form == '3' || form == '4') {
        prof_cursor_take(code, 1);
    }
    if (strchr("mBZtT34", form) != NULL) {
        read_modrm(code, rex, instruction);
    }
    instruction->immediate = read_signed(code, immediate_size(form, instruction, rex, is_16_bit));
    return form != 'x' && form != 'p' && !code->failed;
}
