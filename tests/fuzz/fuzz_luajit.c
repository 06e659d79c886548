/*
 * LuaJIT's memory, which starts with a native stack and the interpreter's code. It is at a fixed
 * address, so that it can point into itself. It is read-only, and the pages around it cannot be
 * read.
 */
#include <sys/mman.h>

#include "capture/captures.h"
#include "fuzz.h"
#include "scripts/luajit/layout.h"
#include "scripts/luajit/luajit.h"
#include "scripts/walk.h"
#include "support/loop.h"

#define MEMORY ((uintptr_t)0x10000000)
#define MEMORY_SIZE (2 * PROF_PAGE_SIZE)
#define STACK_SIZE 512
#define INTERPRETER_SIZE 32
#define RETURN_ADDRESS 0xc0de /* stands for an address in this program, which has no fixed one */

typedef struct {
    uint8_t is_other_thread;
    uint8_t is_interrupted;
    uint8_t depth; /* of the frames before the first visit */
    uint8_t knows_traces;
    uint16_t pc; /* these two are offsets into the memory */
    uint16_t sp;
    uint64_t rdx, rbx, rbp, r14;
} header;

static prof_capture *capture;

static void set_up(void)
{
    void *around = (void *)(MEMORY - PROF_PAGE_SIZE);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;

    assert(mmap(around, MEMORY_SIZE + 2 * PROF_PAGE_SIZE, PROT_NONE, flags, -1, 0) == around);
    loop_start((size_t)16 << 20);
    capture = prof_capture_create(&(prof_settings){.kind = PROF_KIND_SCRAPE}, 4);
    assert(capture != NULL);
    prof_runtimes = (prof_runtime_list){1, 1, {{.runtime = &prof_luajit_runtime}}};
    prof_luajit_layout = (prof_lua_layout){
        .interpreter = MEMORY + STACK_SIZE,
        .interpreter_size = INTERPRETER_SIZE,
        .trace_base = 8,
        .dispatch = 64,
        .first_header = 89,
        .builtins[2] = "pcall",
    };
}

static void fill_memory(const uint8_t *data, size_t size)
{
    uint64_t *words = (uint64_t *)MEMORY;

    assert(mprotect(words, MEMORY_SIZE, PROT_READ | PROT_WRITE) == 0);
    memset(words, 0, MEMORY_SIZE);
    memcpy(words, data, size < MEMORY_SIZE ? size : MEMORY_SIZE);
    for (size_t i = 0; i < STACK_SIZE / sizeof(*words); i++) {
        words[i] = words[i] == RETURN_ADDRESS ? (uintptr_t)set_up : words[i];
    }
    assert(mprotect(words, MEMORY_SIZE, PROT_READ) == 0);
}

/* Each frame above the first is taken for the interpreter's. A step must climb, so that walks end.
 */
static void walk(prof_scripts_hook *scripts, prof_walker *walker)
{
    for (;;) {
        uintptr_t sp = walker->registers.value[PROF_SP];
        prof_native_frame native = {walker, prof_lua_is_in_interpreter(walker->registers.pc),
                                    PROF_FRAME_JIT};

        if (!scripts->hook.visit(&scripts->hook, &native)) {
            assert(walker->registers.value[PROF_SP] == sp && native.frame == PROF_FRAME_JIT);
            return;
        }
        assert(walker->registers.value[PROF_SP] > sp && !walker->interrupted);
        walker->registers.pc = prof_luajit_layout.interpreter + 1;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_frame frames[PROF_MAX_DEPTH] = {0};
    prof_walker walker = {.stack = {MEMORY, (const uint8_t *)MEMORY, STACK_SIZE}};
    prof_scripts_hook scripts;
    header input;

    if (prof_runtimes.count == 0) {
        set_up();
    }
    if (size < sizeof(input)) {
        return 0;
    }
    memcpy(&input, data, sizeof(input));
    fill_memory(data + sizeof(input), size - sizeof(input));
    prof_luajit_layout.traces = input.knows_traces & 1 ? 16 : 0;
    prof_walker_place(&walker, MEMORY + input.pc, MEMORY + input.sp, input.is_interrupted & 1);
    walker.registers.known = PROF_ALL_REGISTERS;
    walker.registers.value[PROF_LUA_BASE_REGISTER] = input.rdx;
    walker.registers.value[PROF_LUA_PC_REGISTER] = input.rbx;
    walker.registers.value[PROF_LUA_SPARE_REGISTER] = input.rbp;
    walker.registers.value[PROF_LUA_DISPATCH_REGISTER] = input.r14;

    prof_frame_list list = {frames, input.depth};
    prof_scripts_hook_init(&scripts, &capture->table, 0, input.is_other_thread & 1);
    scripts.hook.begin(&scripts.hook, &list, &walker.stack);
    walk(&scripts, &walker);

    /* The thread of the first C frame may also be suspended. */
    uint64_t thread = 0;
    prof_stack_read(&walker.stack, MEMORY + input.sp + offsetof(prof_lua_c_frame, thread), &thread);
    prof_scripts_walk_suspended(&capture->table, thread, &list);
    assert(list.depth >= input.depth && list.depth <= PROF_MAX_DEPTH);
    for (size_t i = input.depth; i < list.depth; i++) {
        assert(prof_frame_kind_of(frames[i]) != PROF_NATIVE_FRAME && frames[i] != 0);
    }
    return 0;
}
