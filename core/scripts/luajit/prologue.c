#include "scripts/luajit/prologue.h"

#include "base/memory.h"
#include "scripts/luajit/frames.h"

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define LONGEST_CODE 4

/* An instruction, and how many of `saved` are on the stack before it runs. */
typedef struct {
    char code[LONGEST_CODE + 1];
    uint8_t pushed;
} instruction;

static const unsigned saved[] = {PROF_LUA_SPARE_REGISTER, PROF_LUA_PC_REGISTER, 15, 14};

static const instruction in_interpreter[] = {
    {"\x55", 0},             /* push %rbp */
    {"\x53", 1},             /* push %rbx */
    {"\x41\x57", 2},         /* push %r15 */
    {"\x41\x56", 3},         /* push %r14 */
    {"\x48\x83\xec\x28", 4}, /* sub $40, %rsp */
    {"\x41\x5e", 4},         /* pop %r14 */
    {"\x41\x5f", 3},         /* pop %r15 */
    {"\x5b", 2},             /* pop %rbx */
    {"\x5d", 1},             /* pop %rbp */
    {"\xc3", 0},             /* ret */
    {"", 0},
};

static const instruction in_stub[] = {
    {"\xb0", 0},     /* mov $low, %al */
    {"\xeb", 0},     /* jmp */
    {"\x55", 0},     /* push %rbp */
    {"\xb4", 1},     /* mov $high, %ah */
    {"\x48\xbd", 1}, /* mov $global, %rbp */
    {"\xff\x25", 1}, /* jmp to the interpreter */
    {"", 0},
};

static const instruction *decode(prof_script_walk *walk, uintptr_t pc, const instruction *known)
{
    char code[2 * LONGEST_CODE];

    if (!PROF_LUA_READ(walk, pc, &code)) {
        return NULL;
    }
    const char *start = code + (memcmp(code, ENDBR64, LONGEST_CODE) == 0 ? LONGEST_CODE : 0);
    while (known->code[0] != '\0' && memcmp(start, known->code, strlen(known->code)) != 0) {
        known++;
    }
    return known->code[0] != '\0' ? known : NULL;
}

/* The stubs have a page of their own, which starts with the address that they jump to. */
static bool is_in_stub(prof_script_walk *walk, uintptr_t pc)
{
    uintptr_t target;

    return PROF_LUA_READ(walk, pc & -PROF_PAGE_SIZE, &target) && prof_lua_is_in_interpreter(target);
}

bool prof_lua_leave_partial_frame(prof_script_walk *walk, prof_native_frame *native)
{
    prof_walker *walker = native->walker;
    prof_registers *registers = &walker->registers;
    uint64_t known = registers->known & PROF_CALLEE_SAVED;
    uint64_t words[PROF_COUNT_OF(saved) + 1];

    if (!walker->interrupted || !(native->is_located || is_in_stub(walk, registers->pc))) {
        return false;
    }
    const instruction *next =
        decode(walk, registers->pc, native->is_located ? in_interpreter : in_stub);
    if (next == NULL) {
        return false;
    }
    size_t size = (next->pushed + 1U) * sizeof(*words);
    if (!prof_script_read(walk, registers->value[PROF_SP], words, size)) {
        return false;
    }
    prof_walker_place(walker, words[next->pushed], registers->value[PROF_SP] + size, false);
    for (size_t i = 0; i < next->pushed; i++) {
        registers->value[saved[i]] = words[next->pushed - 1 - i];
    }
    registers->known |= known;
    native->frame = native->is_located ? native->frame : PROF_FRAME_JIT_LUA;
    return true;
}
