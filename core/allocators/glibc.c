/* The C library's own allocator. */
#include "allocators/allocator.h"

#ifdef __GLIBC__

#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdio.h>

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
