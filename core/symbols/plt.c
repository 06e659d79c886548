/*
 * Linkers order stubs as they please, so each wanted stub is decoded: it jumps through a GOT slot,
 * and the relocation of that slot names the target.
 */
#include "symbols/sources.h"

#include "base/memory.h"
#include "unwind/cursor.h"

#define ARM_BTI_C 0xd503245fU
#define ARM_BR_X17 0xd61f0220U
#define ARM_MAX_STUB_SIZE 24

#ifndef R_AARCH64_IRELATIVE
#define R_AARCH64_IRELATIVE 1032 /* musl lacks it */
#endif

typedef struct {
    const prof_elf *elf;
    const prof_symbol_table *dynamic;
    const Elf64_Shdr *section;
    prof_bytes code;
    prof_bytes lazy_relocations;
    prof_map stubs; /* of plt_stub, by the address of the slot */
} plt_section;

typedef struct {
    uint64_t start;
    uint64_t size;
    uint64_t slot;
} plt_stub;

static prof_cursor code_at(const plt_section *plt, uint64_t address)
{
    prof_cursor cursor = prof_cursor_over(plt->code.data, plt->code.size);

    prof_cursor_take(&cursor, address - plt->section->sh_addr);
    return cursor;
}

static bool skip_opcode(prof_cursor *code, const char *opcode)
{
    prof_cursor after = *code;
    const uint8_t *bytes = prof_cursor_take(&after, strlen(opcode));

    if (bytes == NULL || memcmp(bytes, opcode, strlen(opcode)) != 0) {
        return false;
    }
    *code = after;
    return true;
}

static bool decode_x86_64(const plt_section *plt, uint64_t address, plt_stub *stub)
{
    stub->size = plt->section->sh_entsize == 8 ? 8 : 16;
    stub->start = address - (address - plt->section->sh_addr) % stub->size;
    prof_cursor code = code_at(plt, stub->start);

    skip_opcode(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (skip_opcode(&code, "\x68")) {       /* push: the lazy half of a stub in .plt.sec */
        const Elf64_Rela *relocations = plt->lazy_relocations.data;
        uint32_t index = prof_cursor_u32(&code);

        if (code.failed || index >= plt->lazy_relocations.size / sizeof(*relocations)) {
            return false;
        }
        stub->slot = relocations[index].r_offset;
        return true;
    }
    skip_opcode(&code, "\xf2");            /* bnd */
    if (!skip_opcode(&code, "\xff\x25")) { /* jmp *distance(%rip) */
        return false;
    }
    int32_t distance = (int32_t)prof_cursor_u32(&code);
    stub->slot = plt->section->sh_addr + (plt->code.size - code.left) + (uint64_t)distance;
    return !code.failed;
}

static uint32_t instruction_at(const plt_section *plt, uint64_t address)
{
    prof_cursor code = code_at(plt, address);
    return prof_cursor_u32(&code);
}

/* [bti c]; adrp x16, page; ldr x17, [x16, offset]; ...; br x17 */
static bool decode_aarch64_at(const plt_section *plt, uint64_t start, plt_stub *stub)
{
    uint64_t at = instruction_at(plt, start) == ARM_BTI_C ? start + 4 : start;
    uint32_t adrp = instruction_at(plt, at);
    uint32_t ldr = instruction_at(plt, at + 4);

    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) {
        return false;
    }
    uint64_t pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);
    pages = (pages ^ 0x100000) - 0x100000; /* signed, 21 bits */
    stub->slot = ((at >> 12) + pages) * 4096 + (ldr >> 10 & 0xfff) * sizeof(uint64_t);
    stub->start = instruction_at(plt, at - 4) == ARM_BTI_C ? at - 4 : at;
    for (; at < start + ARM_MAX_STUB_SIZE; at += 4) {
        if (instruction_at(plt, at) == ARM_BR_X17) {
            stub->size = at + 4 - stub->start;
            return true;
        }
    }
    return false;
}

static bool decode(const plt_section *plt, uint64_t address, plt_stub *stub)
{
    if (plt->elf->header.e_machine == EM_X86_64) {
        return decode_x86_64(plt, address, stub);
    }
    for (uint64_t back = 0; plt->elf->header.e_machine == EM_AARCH64 && back < ARM_MAX_STUB_SIZE;
         back += 4) {
        if (decode_aarch64_at(plt, address - address % 4 - back, stub)) {
            return address - stub->start < stub->size;
        }
    }
    return false;
}

/* A call to one of the object's own indirect functions is relocated by its resolver's address. */
static prof_symbol find_indirect_function(const prof_symbol_table *table, uint64_t resolver)
{
    const Elf64_Sym *entries = table->entries.data;
    prof_symbol best = {0};

    for (size_t i = 0; i < prof_symbol_table_count(table); i++) {
        if (ELF64_ST_TYPE(entries[i].st_info) == STT_GNU_IFUNC && entries[i].st_value == resolver) {
            prof_symbol symbol = prof_symbol_table_get(table, i);

            /* memcmp and strchr, not their weak aliases bcmp and index. */
            if (ELF64_ST_BIND(entries[i].st_info) == STB_WEAK || symbol.name[0] == '_') {
                symbol.scope = PROF_SYMBOL_OLD_VERSION;
            }
            best = prof_symbol_is_better(&symbol, &best) ? symbol : best;
        }
    }
    return best;
}

static prof_symbol find_target(const plt_section *plt, const Elf64_Rela *relocation)
{
    size_t index = ELF64_R_SYM(relocation->r_info);
    uint32_t type = ELF64_R_TYPE(relocation->r_info);

    if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE) {
        return find_indirect_function(plt->dynamic, (uint64_t)relocation->r_addend);
    }
    if (index >= prof_symbol_table_count(plt->dynamic) || type == R_X86_64_TLSDESC ||
        type == R_AARCH64_TLSDESC) {
        return (prof_symbol){0};
    }
    return prof_symbol_table_get(plt->dynamic, index);
}

static void offer_stub(const plt_section *plt, const plt_stub *stub, prof_symbol target,
                       prof_lookup *lookup)
{
    prof_buffer name = {0};

    if (target.name_length == 0) {
        return;
    }
    prof_buffer_append(&name, target.name, target.name_length);
    prof_buffer_puts(&name, "@plt");
    *plt->elf->out_of_memory |= name.failed;
    prof_lookup_offer(lookup, &(prof_symbol){name.data, (uint32_t)name.length, PROF_SYMBOL_EXPORTED,
                                             stub->start, stub->size});
    prof_buffer_free(&name);
}

/* Returns how many of the wanted slots these relocations fill. */
static size_t offer_relocated(const plt_section *plt, prof_bytes table, prof_lookup *lookup)
{
    const Elf64_Rela *relocations = table.data;
    size_t found = 0;

    for (size_t i = 0; i < table.size / sizeof(*relocations); i++) {
        uint32_t index = prof_map_find(&plt->stubs, &relocations[i].r_offset, sizeof(uint64_t));

        if (index != PROF_NO_INDEX) {
            offer_stub(plt, prof_map_value(&plt->stubs, index), find_target(plt, &relocations[i]),
                       lookup);
            found++;
        }
    }
    return found;
}

static void collect_stubs(plt_section *plt, const prof_lookup *lookup)
{
    uint64_t start = plt->section->sh_addr;

    for (const prof_query *query = prof_lookup_from(lookup, start);
         query < prof_lookup_end(lookup) && query->address - start < plt->code.size; query++) {
        plt_stub stub;

        if (decode(plt, query->address, &stub)) {
            plt_stub *kept = prof_map_slot(&plt->stubs, &stub.slot, sizeof(stub.slot), NULL);

            if (kept != NULL) {
                *kept = stub;
            }
        }
    }
    *plt->elf->out_of_memory |= plt->stubs.failed;
}

static void offer_section(const prof_elf *elf, const prof_symbol_table *dynamic,
                          const Elf64_Shdr *section, prof_lookup *lookup)
{
    plt_section plt = {
        .elf = elf,
        .dynamic = dynamic,
        .section = section,
        .code = prof_elf_read_section(elf, section),
        .lazy_relocations = prof_elf_read_section(elf, prof_elf_section(elf, ".rela.plt")),
        .stubs = PROF_MAP_OF(plt_stub),
    };

    collect_stubs(&plt, lookup);
    if (offer_relocated(&plt, plt.lazy_relocations, lookup) < plt.stubs.count) {
        prof_bytes others = prof_elf_read_section(elf, prof_elf_section(elf, ".rela.dyn"));

        offer_relocated(&plt, others, lookup);
        prof_free(others.data);
    }
    prof_map_free(&plt.stubs);
    prof_free(plt.lazy_relocations.data);
    prof_free(plt.code.data);
}

void prof_offer_plt(const prof_elf *elf, const prof_symbol_table *dynamic, prof_lookup *lookup)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        const Elf64_Shdr *section = prof_elf_section(elf, names[i]);

        if (section != NULL && prof_lookup_wants(lookup, section->sh_addr, section->sh_size)) {
            offer_section(elf, dynamic, section, lookup);
        }
    }
}
