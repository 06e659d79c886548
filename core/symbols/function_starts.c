/* Where unnamed functions begin. */
#include "symbols/sources.h"

#include "base/memory.h"
#include "unwind/frame_index.h"

/* The tables share their segment with all read-only data: read them alone where sections tell. */
static void narrow(const Elf64_Phdr *index, const Elf64_Shdr *entries, uint64_t *start,
                   uint64_t *end)
{
    uint64_t index_end = index->p_vaddr + index->p_filesz;
    uint64_t entries_end = entries->sh_addr + entries->sh_size;

    *start = index->p_vaddr < entries->sh_addr ? index->p_vaddr : entries->sh_addr;
    *end = index_end > entries_end ? index_end : entries_end;
}

void prof_find_function_starts(const prof_elf *elf, prof_lookup *lookup)
{
    const Elf64_Phdr *index = prof_elf_segment(elf, PT_GNU_EH_FRAME);
    const Elf64_Phdr *segment = index != NULL ? prof_elf_segment_at(elf, index->p_vaddr) : NULL;
    const Elf64_Shdr *entries = prof_elf_section(elf, ".eh_frame");

    if (segment == NULL || prof_lookup_all_named(lookup)) {
        return;
    }
    uint64_t start = segment->p_vaddr;
    uint64_t end = start + segment->p_filesz;
    if (entries != NULL) {
        narrow(index, entries, &start, &end);
    }
    prof_bytes bytes = prof_elf_read_address(elf, start, end - start);
    prof_frame_tables tables = {bytes.data, bytes.size, start, index->p_vaddr};

    for (prof_query *query = lookup->queries; query < prof_lookup_end(lookup); query++) {
        if (query->symbol.name == NULL &&
            prof_find_function(&tables, query->address, &start, &end)) {
            query->start = (uint32_t)start;
        }
    }
    prof_free(bytes.data);
}
