/* The period, then the list of tcmalloc's heap sampler. */
#include "dumps.h"
#include "engines/heap/allocator_profile/dump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uintptr_t *words = (const void *)data; /* libFuzzer's copy is from malloc */
    size_t length = size / sizeof(*words);
    prof_dump dump = PROF_EMPTY_DUMP;

    if (length > 0) {
        prof_tcmalloc_parse(words + 1, length - 1, words[0], &dump);
    }
    check_and_free_dump(&dump);
    return 0;
}
