#include "base/memory.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/thread.h"

/* ASan sees overruns only in malloc's blocks, and TSan does not follow mremap. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MAPPED_FROM SIZE_MAX
#else
#define MAPPED_FROM ((size_t)32 * 1024)
#endif

#define UNMAPPED_AT_ONCE ((size_t)1024 * 1024)

#define ARENA_SIZE ((size_t)64 << 20)
/* Enough to render in. Under half an arena, so that giving it up makes no room for another. */
#define RESERVE_SIZE ((size_t)20 << 20)

typedef union {
    size_t size; /* including this header */
    max_align_t alignment;
} header;

static void *_Atomic reserve;

static char *map_unused(size_t size)
{
    prof_own_work_begin();
    void *space = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    prof_own_work_end();
    return space != MAP_FAILED ? space : NULL;
}

void prof_reserve_take(void)
{
    /* Where no arena fits, none can take the rest, and the server needs all of it. */
    char *space = reserve == NULL ? map_unused(ARENA_SIZE) : NULL;

    if (space != NULL) {
        munmap(space + RESERVE_SIZE, ARENA_SIZE - RESERVE_SIZE);
        reserve = space;
    }
}

static bool release_reserve(void)
{
    void *space = atomic_exchange(&reserve, NULL);

    return space != NULL && munmap(space, RESERVE_SIZE) == 0;
}

void prof_reserve_release_if_short(void)
{
    char *space = reserve != NULL ? map_unused(RESERVE_SIZE) : NULL;

    if (space != NULL) {
        munmap(space, RESERVE_SIZE);
    } else {
        release_reserve();
    }
}

static bool is_mapped(size_t size)
{
    return size >= MAPPED_FROM;
}

static void *finish(header *block, size_t size)
{
    if (block == NULL) {
        return NULL;
    }
    block->size = size;
    return block + 1;
}

static void *finish_mapped(void *block, size_t size)
{
    return finish(block != MAP_FAILED ? block : NULL, size);
}

PROF_OWN_WORK void *prof_alloc(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2) {
        return NULL;
    }
    total += sizeof(header);
    prof_own_work_begin();
    void *block;
    do {
        block = is_mapped(total) ? finish_mapped(mmap(NULL, total, PROT_READ | PROT_WRITE,
                                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                                                 total)
                                 : finish(calloc(1, total), total);
    } while (block == NULL && release_reserve());
    prof_own_work_end();
    return block;
}

void *prof_realloc(void *block, size_t size)
{
    if (block == NULL || size > SIZE_MAX / 2) {
        return prof_alloc(1, size);
    }
    header *old = (header *)block - 1;
    size_t total = size + sizeof(header);
    if (is_mapped(old->size) && is_mapped(total)) {
        prof_own_work_begin();
        void *remapped;
        do {
            remapped = mremap(old, old->size, total, MREMAP_MAYMOVE);
        } while (remapped == MAP_FAILED && release_reserve());
        prof_own_work_end();
        return finish_mapped(remapped, total);
    }
    void *moved = prof_alloc(1, size);
    if (moved != NULL) {
        memcpy(moved, block, (old->size < total ? old->size : total) - sizeof(header));
        prof_free(block);
    }
    return moved;
}

/* In pieces, because the process's other threads cannot map or grow their heap meanwhile. */
static void unmap(char *start, size_t size)
{
    for (size_t done = 0; done < size; done += UNMAPPED_AT_ONCE) {
        munmap(start + done, size - done < UNMAPPED_AT_ONCE ? size - done : UNMAPPED_AT_ONCE);
    }
}

void prof_free(void *block)
{
    if (block == NULL) {
        return;
    }
    header *start = (header *)block - 1;
    if (is_mapped(start->size)) {
        unmap((char *)start, start->size);
    } else {
        free(start);
    }
}
