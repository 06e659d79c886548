/* jemalloc's heap_v2 text. */
#include "dumps.h"
#include "engines/heap/allocator_profile/dump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_dump dump = PROF_EMPTY_DUMP;

    prof_jemalloc_parse((const char *)data, size, &dump);
    check_and_free_dump(&dump);
    return 0;
}
