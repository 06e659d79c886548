/*
 * PHP's memory, and a native stack to merge its calls with. The memory is at a fixed address, so
 * that it can point into itself. It is read-only, and the pages around it cannot be read.
 */
#include <sys/mman.h>

#include "base/memory.h"
#include "capture/captures.h"
#include "fuzz.h"
#include "scripts/php/engine.h"
#include "scripts/php/php.h"
#include "scripts/walk.h"
#include "support/loop.h"

#define MEMORY ((uintptr_t)0x10000000)
#define MEMORY_SIZE (2 * PROF_PAGE_SIZE)
#define OBJECT 7

typedef struct {
    uint8_t version;
    uint8_t is_other_thread;
    uint8_t root;
    uint8_t depth;
    uint8_t natives[12]; /* repeated up to that depth */
} header;

static const prof_frame natives[] = {
    (prof_frame)OBJECT << 32,        /* anything */
    (prof_frame)OBJECT << 32 | 0x10, /* execute_ex */
    (prof_frame)OBJECT << 32 | 0x20, /* zend_call_function */
    PROF_FRAME_JIT_PHP,
};

static const prof_frame roots[] = {(prof_frame)OBJECT << 32, PROF_FRAME_UNWIND_STOPPED,
                                   PROF_FRAME_TRUNCATED};

static prof_capture *capture;

static void set_up(void)
{
    void *around = (void *)(MEMORY - PROF_PAGE_SIZE);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;

    assert(mmap(around, MEMORY_SIZE + 2 * PROF_PAGE_SIZE, PROT_NONE, flags, -1, 0) == around);
    loop_start((size_t)16 << 20);
    capture = prof_capture_create(&(prof_settings){.kind = PROF_KIND_SCRAPE}, 64);
    assert(capture != NULL);
    prof_runtimes = (prof_runtime_list){1, 1, {{.runtime = &prof_php_runtime}}};
    prof_php.interpreter[0] = (prof_php_code){natives[1], 1};
    prof_php.call_function = (prof_php_code){natives[2], 1};
    prof_php.op_place = PROF_PHP_OP_IN_FRAME;
}

static void fill_memory(const uint8_t *data, size_t size)
{
    assert(mprotect((void *)MEMORY, MEMORY_SIZE, PROT_READ | PROT_WRITE) == 0);
    memset((void *)MEMORY, 0, MEMORY_SIZE);
    memcpy((void *)MEMORY, data, size < MEMORY_SIZE ? size : MEMORY_SIZE);
    assert(mprotect((void *)MEMORY, MEMORY_SIZE, PROT_READ) == 0);
}

/* Whatever the memory held, the native frames stay, in their order, as far as there is room. */
static void check(const prof_frame_list *merged, const prof_frame *before, size_t depth)
{
    size_t kept = 0;

    assert(merged->depth >= depth && merged->depth <= PROF_MAX_DEPTH);
    for (size_t i = 0; i < merged->depth; i++) {
        prof_frame frame = merged->frames[i];

        if (kept < depth && frame == before[kept]) {
            kept++;
        } else {
            assert(prof_frame_kind_of(frame) == PROF_SCRIPT_FRAME || frame == PROF_FRAME_LOST ||
                   frame == PROF_FRAME_SCRIPT_UNREADABLE || frame == PROF_FRAME_TRUNCATED);
        }
    }
    assert(kept == depth || merged->frames[merged->depth - 1] == PROF_FRAME_TRUNCATED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_frame before[PROF_MAX_DEPTH];
    prof_frame frames[PROF_MAX_DEPTH];
    prof_scripts_hook scripts;
    header input;

    if (capture == NULL) {
        set_up();
    }
    if (size < sizeof(input)) {
        return 0;
    }
    memcpy(&input, data, sizeof(input));
    fill_memory(data + sizeof(input), size - sizeof(input));
    prof_php.layout =
        input.version < 6 ? prof_php_find_layout(8, input.version) : prof_php_find_layout(7, 4);
    for (size_t i = 0; i < input.depth; i++) {
        before[i] = natives[input.natives[i % sizeof(input.natives)] % PROF_COUNT_OF(natives)];
    }
    before[input.depth] = roots[input.root % PROF_COUNT_OF(roots)];
    prof_frame_list list = {memcpy(frames, before, sizeof(before)), input.depth + 1U};

    prof_scripts_hook_init(&scripts, &capture->table, 0, input.is_other_thread & 1);
    scripts.runtimes[0].walk.thread_state = MEMORY - prof_php.layout->current_frame;
    scripts.hook.find_stack_top(&scripts.hook, MEMORY);
    scripts.hook.begin(&scripts.hook, &list, &(prof_stack){0});
    scripts.hook.finish(&scripts.hook);
    check(&list, before, input.depth + 1U);
    return 0;
}
