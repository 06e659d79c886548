#include "symbols/symbol_table.h"

#include "base/memory.h"
#include "unwind/cursor.h"

#define MAX_NAME_LENGTH 4096
#define VERSION_HIDDEN 0x8000

/* 0 if the tag is absent. */
static uint64_t dynamic_value(prof_bytes dynamic, int64_t tag)
{
    const Elf64_Dyn *entries = dynamic.data;

    for (size_t i = 0; i < dynamic.size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++) {
        if (entries[i].d_tag == tag) {
            return entries[i].d_un.d_val;
        }
    }
    return 0;
}

static uint64_t dynamic_address(const prof_elf *elf, prof_bytes dynamic, int64_t tag)
{
    uint64_t address = dynamic_value(dynamic, tag);

    /* glibc relocates these in place, except in the vDSO; musl never does. */
    return address >= elf->bias ? address - elf->bias : address;
}

static bool read_word(const prof_elf *elf, uint64_t address, uint32_t *word)
{
    prof_bytes bytes = prof_elf_read_address(elf, address, sizeof(*word));
    prof_cursor cursor = prof_cursor_over(bytes.data, bytes.size);

    *word = prof_cursor_u32(&cursor);
    prof_free(bytes.data);
    return !cursor.failed;
}

/* A GNU hash table does not hold its size: the last symbol ends the chain that starts last. */
static uint64_t count_by_gnu_hash(const prof_elf *elf, uint64_t table)
{
    enum {
        HEADER_SIZE = 16,
        MAX_CHAIN_LENGTH = 4096
    };
    uint32_t bucket_count, first_hashed, filter_words, hash;
    uint64_t last = 0;

    if (!read_word(elf, table, &bucket_count) || !read_word(elf, table + 4, &first_hashed) ||
        !read_word(elf, table + 8, &filter_words)) {
        return 0;
    }
    uint64_t start = table + HEADER_SIZE + filter_words * sizeof(uint64_t);
    prof_bytes buckets = prof_elf_read_address(elf, start, bucket_count * sizeof(uint32_t));
    for (prof_cursor cursor = prof_cursor_over(buckets.data, buckets.size); cursor.left > 0;) {
        uint32_t first = prof_cursor_u32(&cursor);
        last = first > last ? first : last;
    }
    prof_free(buckets.data);

    for (uint64_t i = last; i >= first_hashed && i < last + MAX_CHAIN_LENGTH; i++) {
        if (!read_word(elf, start + buckets.size + (i - first_hashed) * sizeof(hash), &hash)) {
            break;
        }
        if (hash & 1) {
            return i + 1;
        }
    }
    return 0;
}

static uint64_t count_dynamic_symbols(const prof_elf *elf, prof_bytes dynamic)
{
    const Elf64_Shdr *section = prof_elf_section(elf, ".dynsym");
    uint64_t hash = dynamic_address(elf, dynamic, DT_HASH);
    uint64_t gnu_hash = dynamic_address(elf, dynamic, DT_GNU_HASH);
    uint32_t chain_count;

    if (section != NULL) {
        return section->sh_size / sizeof(Elf64_Sym);
    }
    if (hash != 0 && read_word(elf, hash + 4, &chain_count)) {
        return chain_count;
    }
    return gnu_hash != 0 ? count_by_gnu_hash(elf, gnu_hash) : 0;
}

static prof_bytes read_tagged(const prof_elf *elf, prof_bytes dynamic, int64_t tag, uint64_t size)
{
    uint64_t address = dynamic_address(elf, dynamic, tag);
    return prof_elf_read_address(elf, address, address != 0 ? size : 0);
}

prof_symbol_table prof_symbol_table_dynamic(const prof_elf *elf)
{
    const Elf64_Phdr *segment = prof_elf_segment(elf, PT_DYNAMIC);

    if (segment == NULL) {
        return (prof_symbol_table){0};
    }
    prof_bytes dynamic = prof_elf_read_address(elf, segment->p_vaddr, segment->p_filesz);
    uint64_t count = count_dynamic_symbols(elf, dynamic);
    prof_symbol_table table = {
        .entries = read_tagged(elf, dynamic, DT_SYMTAB, count * sizeof(Elf64_Sym)),
        .strings = read_tagged(elf, dynamic, DT_STRTAB, dynamic_value(dynamic, DT_STRSZ)),
        .versions = read_tagged(elf, dynamic, DT_VERSYM, count * sizeof(Elf64_Versym)),
    };
    prof_free(dynamic.data);
    return table;
}

void prof_symbol_table_free(prof_symbol_table *table)
{
    prof_free(table->entries.data);
    prof_free(table->strings.data);
    prof_free(table->versions.data);
}

prof_symbol prof_symbol_table_get(const prof_symbol_table *table, size_t index)
{
    const Elf64_Sym *entry = (const Elf64_Sym *)table->entries.data + index;
    const Elf64_Versym *versions = table->versions.data;
    const char *name = prof_string_at(table->strings, entry->st_name);
    size_t length = strnlen(name, MAX_NAME_LENGTH);
    const char *suffix = memchr(name, '@', length);
    prof_symbol symbol = {
        .name = name,
        .name_length = (uint32_t)(suffix != NULL ? (size_t)(suffix - name) : length),
        .start = entry->st_value,
        .size = entry->st_size,
    };

    if (ELF64_ST_BIND(entry->st_info) == STB_LOCAL) {
        symbol.scope = PROF_SYMBOL_LOCAL;
    } else if ((suffix != NULL && suffix[1] != '@') ||
               (index < table->versions.size / sizeof(*versions) &&
                (versions[index] & VERSION_HIDDEN))) {
        symbol.scope = PROF_SYMBOL_OLD_VERSION;
    }
    return symbol;
}

void prof_symbol_table_offer(const prof_symbol_table *table, prof_lookup *lookup)
{
    const Elf64_Sym *entries = table->entries.data;

    for (size_t i = 0; i < prof_symbol_table_count(table); i++) {
        /* Not STT_GNU_IFUNC: that covers the resolver, under the name of what it resolves. */
        if (ELF64_ST_TYPE(entries[i].st_info) == STT_FUNC && entries[i].st_shndx != SHN_UNDEF &&
            entries[i].st_shndx != SHN_ABS &&
            prof_lookup_wants(lookup, entries[i].st_value, entries[i].st_size)) {
            prof_symbol symbol = prof_symbol_table_get(table, i);
            prof_lookup_offer(lookup, &symbol);
        }
    }
}

bool prof_offer_symtab(const prof_elf *elf, prof_lookup *lookup)
{
    const Elf64_Shdr *section = prof_elf_section(elf, ".symtab");

    if (section == NULL || section->sh_type != SHT_SYMTAB ||
        section->sh_link >= elf->section_count ||
        elf->sections[section->sh_link].sh_type != SHT_STRTAB) {
        return false;
    }
    prof_symbol_table table = {
        .entries = prof_elf_read_section(elf, section),
        .strings = prof_elf_read_section(elf, &elf->sections[section->sh_link]),
    };
    bool read = table.entries.size > 0 && table.strings.size > 0;

    prof_symbol_table_offer(&table, lookup);
    prof_symbol_table_free(&table);
    return read;
}
