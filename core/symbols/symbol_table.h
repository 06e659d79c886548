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

/* Reads the dynamic symbols. It needs no section headers, which a loaded object lacks. */
prof_symbol_table prof_symbol_table_dynamic(const prof_elf *elf);
void prof_symbol_table_free(prof_symbol_table *table);

static inline size_t prof_symbol_table_count(const prof_symbol_table *table)
{
    return table->entries.size / sizeof(Elf64_Sym);
}

/* Returns the symbol at a valid `index`. Its name points into `table`, and has no version. */
prof_symbol prof_symbol_table_get(const prof_symbol_table *table, size_t index);

/* Offers `lookup` every function in `table` that has a size. */
void prof_symbol_table_offer(const prof_symbol_table *table, prof_lookup *lookup);

/* Offers `lookup` the functions in `elf`'s .symtab. False if it has none. */
bool prof_offer_symtab(const prof_elf *elf, prof_lookup *lookup);

#endif
