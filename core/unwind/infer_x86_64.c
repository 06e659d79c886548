/*
 * Follows the code from the pc to a return, and adds up what it does to the stack pointer. The
 * return then tells where the return address is, and the pops on the way where the saved registers
 * are. Any path will do, since all must agree. Calls are stepped over and jumps are followed.
 *
 * A call that never returns is followed by some other function's code. That code returns with the
 * stack no higher than it was at the call, which a frame's own code does not: it drops its frame.
 */
#include "unwind/infer_x86_64.h"

#ifdef __x86_64__

#include "unwind/instruction_x86_64.h"

/* Bound the time, and the room on a signal handler's stack. */
#define MAX_INSTRUCTIONS 4096
#define MAX_FORKS 16
#define VISITED_BITS 4096
#define MAX_FRAME (1 << 20)

#define WORD 8
#define NOWHERE INT32_MIN

enum {
    RAX = 0,
    RSP = 4,
    RBP = 5,
    RDI = 7,
    SAVED_COUNT = 6,
};

/* rbx, rbp and r12 to r15 */
static const uint8_t saved_by_processor[SAVED_COUNT] = {3, 5, 12, 13, 14, 15};
static const uint8_t saved_by_dwarf[SAVED_COUNT] = {3, 6, 12, 13, 14, 15};

/* Places on the stack are offsets from the value that rsp, or else rbp, has at the pc. */
typedef struct {
    uint32_t next;  /* offset in the text */
    int32_t sp;     /* NOWHERE after alloca or alignment */
    int32_t fp;     /* NOWHERE unless the path has set rbp from rsp */
    int32_t called; /* the highest sp at a call */
    int32_t pushed; /* the highest place that the path has pushed to */
    int32_t saved[SAVED_COUNT];
    bool is_from_fp;
    bool has_restored; /* the last change of sp restored a saved register */
} path;

typedef struct {
    prof_cursor text;
    path forks[MAX_FORKS]; /* the branches not yet taken */
    size_t fork_count;
    uint64_t visited[VISITED_BITS / 64]; /* targets of jumps, by their low bits */
} exploration;

typedef enum {
    GOES_ON,
    RETURNS,
    ENDS,
} outcome;

static void move_sp(path *p, int64_t distance)
{
    int64_t moved = p->sp + distance;

    p->sp = p->sp != NOWHERE && moved > -MAX_FRAME && moved < MAX_FRAME ? (int32_t)moved : NOWHERE;
    p->has_restored = false;
}

static void set_sp_from_fp(path *p, int32_t distance)
{
    if (p->fp == NOWHERE) {
        p->is_from_fp = true;
        p->fp = 0;
        p->called = p->pushed = NOWHERE;
    }
    p->sp = p->fp;
    move_sp(p, distance);
}

static void raise_to(int32_t *highest, int32_t place)
{
    *highest = place > *highest ? place : *highest;
}

/* What the path has pushed itself comes back unchanged. */
static void pop(path *p, uint8_t reg)
{
    int32_t place = p->sp;

    move_sp(p, WORD);
    for (size_t i = 0; i < SAVED_COUNT; i++) {
        if (reg == saved_by_processor[i]) {
            p->saved[i] = place > p->pushed ? place : p->saved[i];
            p->has_restored = true;
        }
    }
}

static void change_stack(path *p, const prof_instruction *in)
{
    const uint16_t opcode = in->opcode;
    bool is_immediate = opcode == 0x81 || opcode == 0x83;
    bool is_arithmetic = opcode < 0x38 && (opcode & 5) == 1; /* add, sub, and, ... but not cmp */
    bool writes_reg = opcode == 0x8b || opcode == 0x8d || (is_arithmetic && (opcode & 2) != 0);
    uint8_t source = writes_reg ? in->rm : in->reg;
    uint8_t target = writes_reg ? in->reg : in->rm;
    bool is_move = opcode == 0x89 || opcode == 0x8b;

    if ((opcode & ~7) == 0x50 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && in->reg == 6)) { /* push */
        move_sp(p, -WORD);
        raise_to(&p->pushed, p->sp);
    } else if ((opcode & ~7) == 0x58 || opcode == 0x9d) {
        pop(p, opcode == 0x9d ? PROF_NO_OPERAND : in->reg);
    } else if (opcode == 0xc9) { /* leave */
        set_sp_from_fp(p, 0);
        pop(p, RBP);
    } else if (is_move && target == RBP && source == RSP) {
        p->fp = p->fp == NOWHERE ? p->sp : p->fp;
    } else if (target != RSP || (is_immediate && in->reg == 7)) { /* cmp writes nothing */
        return;
    } else if (is_immediate && (in->reg == 0 || in->reg == 5)) { /* add, sub */
        move_sp(p, in->reg == 0 ? in->immediate : -(int64_t)in->immediate);
    } else if (opcode == 0x8d && in->base == RSP) { /* lea */
        move_sp(p, in->displacement);
    } else if ((opcode == 0x8d && in->base == RBP) || (is_move && source == RBP)) {
        set_sp_from_fp(p, in->displacement);
    } else if (is_immediate || is_arithmetic || is_move || opcode == 0x8d) {
        p->sp = NOWHERE;
    }
}

/* False if a path has been there. Targets VISITED_BITS apart are confused, which only ends one. */
static bool visit(exploration *e, uint32_t target)
{
    uint64_t *word = &e->visited[target % VISITED_BITS / 64];
    uint64_t bit = UINT64_C(1) << (target % 64);
    bool is_new = (*word & bit) == 0;

    *word |= bit;
    return is_new;
}

static void fork_to(exploration *e, const path *p, uint32_t target)
{
    if (e->fork_count < MAX_FORKS && visit(e, target)) {
        e->forks[e->fork_count] = *p;
        e->forks[e->fork_count++].next = target;
    }
}

static outcome leave_function(const path *p)
{
    return p->sp >= 0 && p->sp > p->called ? RETURNS : ENDS;
}

static outcome run_instruction(exploration *e, path *p)
{
    prof_cursor code = e->text;
    prof_instruction in;

    prof_cursor_take(&code, p->next);
    if (!prof_read_instruction(&code, &in)) {
        return ENDS;
    }
    p->next = (uint32_t)(code.next - e->text.next);

    uint32_t target = p->next + (uint32_t)in.immediate;
    if (in.opcode == 0xc3) {
        return leave_function(p);
    }
    if (in.opcode == 0xff && in.reg == 4) { /* a tail call through a pointer, or a switch */
        return in.is_relative || p->has_restored ? leave_function(p) : ENDS;
    }
    if (in.opcode == 0xe9 || in.opcode == 0xeb) {
        p->next = target;
        return visit(e, target) ? GOES_ON : ENDS;
    }
    if (in.opcode == 0xcc || in.opcode == 0xf4 || in.opcode == PROF_TWO_BYTE_OPCODE + 0x0b) {
        return ENDS; /* int3, hlt, ud2 */
    }
    if ((in.opcode & ~0xf) == 0x70 || (in.opcode & ~0xf) == PROF_TWO_BYTE_OPCODE + 0x80) {
        fork_to(e, p, target);
    } else if (in.opcode == 0xe8 || (in.opcode == 0xff && in.reg == 2)) {
        raise_to(&p->called, p->sp);
    } else {
        change_stack(p, &in);
    }
    return GOES_ON;
}

static void describe(const path *p, prof_cfi_row *row)
{
    *row = (prof_cfi_row){.cfa_register = p->is_from_fp ? PROF_FP : PROF_SP,
                          .cfa_offset = p->sp + WORD,
                          .kind[PROF_RA] = PROF_RULE_AT_OFFSET,
                          .operand[PROF_RA] = -WORD};
    for (size_t i = 0; i < SAVED_COUNT; i++) {
        if (p->saved[i] != NOWHERE) {
            row->kind[saved_by_dwarf[i]] = PROF_RULE_AT_OFFSET;
            row->operand[saved_by_dwarf[i]] = p->saved[i] - row->cfa_offset;
        }
    }
}

static bool find_return(prof_cursor text, uint32_t start, bool is_in_call, prof_cfi_row *row)
{
    exploration e = {.text = text};
    path p = {.next = start, .fp = NOWHERE, .called = is_in_call ? 0 : NOWHERE, .pushed = NOWHERE};

    for (size_t i = 0; i < SAVED_COUNT; i++) {
        p.saved[i] = NOWHERE;
    }
    for (unsigned count = 0; count < MAX_INSTRUCTIONS; count++) {
        outcome last = run_instruction(&e, &p);

        if (last == RETURNS) {
            describe(&p, row);
            return true;
        }
        if (last == ENDS) {
            if (e.fork_count == 0) {
                break;
            }
            p = e.forks[--e.fork_count];
        }
    }
    return false;
}

/* Whether `code` passes the result of the last call straight to another function. */
static bool passes_result(prof_cursor code)
{
    prof_instruction move;
    prof_instruction call;

    return prof_read_instruction(&code, &move) && prof_read_instruction(&code, &call) &&
           ((move.opcode == 0x89 && move.reg == RAX && move.rm == RDI) ||
            (move.opcode == 0x63 && move.reg == RDI && move.rm == RAX)) &&
           call.opcode == 0xe8;
}

bool prof_infer_row(prof_cursor text, uintptr_t pc, prof_branch call, prof_cfi_row *row)
{
    uint32_t start = (uint32_t)(pc - (uintptr_t)text.next);

    if (find_return(text, start, call.kind != PROF_BRANCH_NONE, row)) {
        return true;
    }
    /* musl begins every thread with exit(main(...)) or pthread_exit(start(...)). */
    *row = (prof_cfi_row){.kind[PROF_RA] = PROF_RULE_UNDEFINED};
    prof_cursor_take(&text, start);
    return call.kind == PROF_BRANCH_COMPUTED && passes_result(text);
}

#else

bool prof_infer_row(prof_cursor text, uintptr_t pc, prof_branch call, prof_cfi_row *row)
{
    (void)text;
    (void)pc;
    (void)call;
    (void)row;
    return false;
}

#endif
