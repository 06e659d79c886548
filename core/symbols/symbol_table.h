/* .symtab and .dynsym. */
#ifndef PROF_SYMBOLS_SYMBOL_TABLE_H
#define PROF_SYMBOLS_SYMBOL_TABLE_H

#include "symbols/lookup.h"

/* Zeroed, it is empty. */
typedef struct {
    prof_bytes entries; /* of Elf64_Sym */
    prof_bytes strings;
    prof_bytes versions; /* of Elf64_Versym; only for dynamic symbols */
} prof_symbol_table;

/* The dynamic symbols. They are found without section headers, which a loaded object lacks. */
prof_symbol_table prof_symbol_table_dynamic(const prof_elf *elf);
void prof_symbol_table_free(prof_symbol_table *table);

static inline size_t prof_symbol_table_count(const prof_symbol_table *table)
{
    return table->entries.size / sizeof(Elf64_Sym);
}

/* The name has no version suffix, and points into the table. `index` must be in range. */
prof_symbol prof_symbol_table_get(const prof_symbol_table *table, size_t index);

/* Offers every sized function. */
void prof_symbol_table_offer(const prof_symbol_table *table, prof_lookup *lookup);

/* The same for the object's .symtab. False if it has none. */
bool prof_offer_symtab(const prof_elf *elf, prof_lookup *lookup);

#endif
