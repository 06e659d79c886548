/* MiniDebugInfo: a compressed symbol table inside a stripped binary. */
#include "symbols/sources.h"

#include "base/imports.h"
#include "base/memory.h"
#include "symbols/symbol_table.h"

#define MAX_UNPACKED_SIZE ((size_t)16 * 1024 * 1024)
#define MAX_DECODER_SIZE ((uint64_t)80 * 1024 * 1024) /* what xz -9 reserves */

static void *allocate(void *elf, size_t count, size_t size)
{
    return prof_elf_alloc(elf, count, size);
}

static void release(void *elf __attribute__((unused)), void *block)
{
    prof_free(block);
}

/* Of the space that this reserves, only the pages that the result fills are touched. */
static prof_bytes unpack(const prof_elf *elf, prof_bytes packed)
{
    const lzma_allocator allocator = {allocate, release, (void *)elf};
    prof_bytes unpacked = {prof_elf_alloc(elf, MAX_UNPACKED_SIZE + 1, 1), 0};
    uint64_t limit = MAX_DECODER_SIZE;
    size_t consumed = 0;

    if (unpacked.data != NULL && prof_import.lzma_stream_buffer_decode(
                                     &limit, 0, &allocator, packed.data, &consumed, packed.size,
                                     unpacked.data, &unpacked.size, MAX_UNPACKED_SIZE) != LZMA_OK) {
        unpacked.size = 0;
    }
    return unpacked;
}

bool prof_offer_mini_debug(const prof_elf *elf, prof_lookup *lookup)
{
    prof_bytes packed = prof_elf_read_section(elf, prof_elf_section(elf, ".gnu_debugdata"));
    prof_elf inner;
    bool found = false;

    if (packed.size == 0) {
        return false;
    }
    prof_bytes unpacked = unpack(elf, packed);
    if (prof_elf_open_bytes(&inner, unpacked, elf->out_of_memory)) {
        found = prof_offer_symtab(&inner, lookup);
        prof_elf_close(&inner);
    }
    prof_free(unpacked.data);
    prof_free(packed.data);
    return found;
}
