#include "support/failing.h"

#include <cjson/cJSON.h>
#include <limits.h>
#include <stdatomic.h>

#include "base/memory.h"

void *__real_prof_alloc(size_t count, size_t size);
void *__real_prof_realloc(void *block, size_t size);
void __real_prof_free(void *block);
void *__wrap_prof_alloc(size_t count, size_t size);
void *__wrap_prof_realloc(void *block, size_t size);
void __wrap_prof_free(void *block);

static _Atomic long until_failure = LONG_MAX;
static _Atomic bool is_for_good;
static _Atomic long live_blocks;

static bool fails(void)
{
    long left = until_failure--;
    return left == 0 || (left < 0 && is_for_good);
}

void *__wrap_prof_alloc(size_t count, size_t size)
{
    void *block = fails() ? NULL : __real_prof_alloc(count, size);
    live_blocks += block != NULL;
    return block;
}

void *__wrap_prof_realloc(void *block, size_t size)
{
    void *moved = fails() ? NULL : __real_prof_realloc(block, size);
    live_blocks += block == NULL && moved != NULL;
    return moved;
}

void __wrap_prof_free(void *block)
{
    live_blocks -= block != NULL;
    __real_prof_free(block);
}

static void *allocate_for_json(size_t size)
{
    return __wrap_prof_alloc(1, size);
}

__attribute__((constructor)) static void take_over_json(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate_for_json, __wrap_prof_free});
}

void failing_begin(long allowed, failing_mode mode)
{
    is_for_good = mode == FAILING_FOR_GOOD;
    until_failure = allowed;
}

bool failing_end(void)
{
    return atomic_exchange(&until_failure, LONG_MAX) < 0;
}

long failing_live_blocks(void)
{
    return live_blocks;
}
