/* The C library's own allocator. */
#include "allocators/allocator.h"

#ifdef __GLIBC__

#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/copier.h"
#include "base/proc.h"
#include "profiler_request.h"
#include "unwind/stack.h"

#define MOST_PAGES_READ 512
#define MOST_LINKS_CHECKED 2048

/* Multiples of this fraction of 2^32 spread evenly over a range, however few are taken. */
#define GOLDEN_RATIO 0x9e3779b9U

/* The start of a block on one of glibc's doubly linked free lists. */
typedef struct {
    uintptr_t previous_size;
    uintptr_t size;
    uintptr_t next;
    uintptr_t previous;
} free_chunk;

#define CHUNK_ALIGNMENT (2 * sizeof(uintptr_t))
#define PREVIOUS_IN_USE 1

typedef struct {
    uintptr_t start;
    uintptr_t size;
    prof_copier copier;
    int64_t links_checked;
    int64_t found;
} heap_sample;

static bool read_totals(int64_t totals[PROF_MOST_TOTALS])
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 info = mallinfo2();

    totals[PROF_TOTAL_ALLOCATED] = (int64_t)(info.uordblks + info.hblkhd);
    totals[PROF_TOTAL_HELD] = (int64_t)(info.arena + info.hblkhd);
    totals[2] = (int64_t)info.fordblks;
    totals[3] = (int64_t)info.hblkhd;
    totals[4] = (int64_t)info.keepcost;
    return true;
#else
    /* The older mallinfo wraps around at 4 GiB without saying so. */
    (void)totals;
    return false;
#endif
}

static ssize_t append(void *out, const char *bytes, size_t size)
{
    prof_buffer_append(out, bytes, size);
    return (ssize_t)size;
}

static void write_report(prof_buffer *out)
{
    FILE *stream = fopencookie(out, "w", (cookie_io_functions_t){.write = append});

    if (stream == NULL) {
        out->failed = true;
        return;
    }
    malloc_info(0, stream);
    fclose(stream);
}

/* Returns where the main arena begins, which is the event loop's, or 0. */
static uintptr_t main_heap_start(void)
{
    char stat[1024];

    prof_proc_read(0, 0, "stat", stat, sizeof(stat));
    return (uintptr_t)prof_proc_stat_number(stat, PROF_PROC_START_BRK);
}

/* Counts the free blocks that begin in `page`: those whose successor links back to them. */
static void sample_page(heap_sample *heap, uintptr_t page)
{
    char bytes[PROF_PAGE_SIZE];
    free_chunk chunk;

    /* Another thread may shrink the heap. */
    if (!prof_copier_read(&heap->copier, page, bytes, sizeof(bytes))) {
        return;
    }
    for (size_t at = 0; at + sizeof(chunk) <= sizeof(bytes); at += CHUNK_ALIGNMENT) {
        memcpy(&chunk, bytes + at, sizeof(chunk));
        if (chunk.size % CHUNK_ALIGNMENT == PREVIOUS_IN_USE && chunk.size < heap->size &&
            chunk.next % CHUNK_ALIGNMENT == 0 && chunk.next - heap->start < heap->size) {
            heap->links_checked++;
            heap->found += prof_memory_holds(chunk.next + offsetof(free_chunk, previous),
                                             (uint32_t)(page + at));
        }
    }
}

/*
 * glibc keeps no count, so this samples the main arena's pages, with a bounded number of system
 * calls. It cannot see fast bins, which the next large allocation empties.
 */
static int64_t estimate_free_blocks(void)
{
    heap_sample heap = {.start = main_heap_start() & -PROF_PAGE_SIZE};
    uintptr_t end = (uintptr_t)sbrk(0);
    uint32_t looked = 0;

    if (heap.start == 0 || end < heap.start + MOST_PAGES_READ * PROF_PAGE_SIZE ||
        !prof_copier_open(&heap.copier)) {
        return 0;
    }
    heap.size = end - heap.start;

    uint64_t pages = heap.size / PROF_PAGE_SIZE;
    do {
        uint32_t fraction = ++looked * GOLDEN_RATIO;
        sample_page(&heap, heap.start + (fraction * pages >> 32) * PROF_PAGE_SIZE);
    } while (looked < MOST_PAGES_READ && heap.links_checked < MOST_LINKS_CHECKED);
    prof_copier_close(&heap.copier);
    return heap.found * (int64_t)pages / looked;
}

bool prof_glibc_detect(prof_allocator *allocator)
{
    const char *version = gnu_get_libc_version(); /* the text lies in the library */

    if (!prof_library_has_malloc(version)) {
        return false;
    }
    *allocator = (prof_allocator){
        .kind = PROF_ALLOCATOR_GLIBC,
        .name = "glibc",
        .version = version,
        .proof = "the loader binds malloc to the C library",
        .code = version,
        .total_names = {PROF_COMMON_TOTALS, "free_bytes", "mmapped_bytes", "trimmable_bytes"},
        .read_totals = read_totals,
        .write_report = write_report,
        .estimate_free_blocks = estimate_free_blocks,
    };
    return true;
}

#else

bool prof_glibc_detect(prof_allocator *allocator)
{
    (void)allocator;
    return false;
}

#endif
