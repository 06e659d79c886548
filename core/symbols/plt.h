/* Names the stubs through which an object calls other objects, on x86-64 and aarch64. */
#ifndef PROF_SYMBOLS_PLT_H
#define PROF_SYMBOLS_PLT_H

#include "symbols/symbol_table.h"

/* Offers `name@plt` for each wanted address in a stub. `dynamic` is the object's own table. */
void prof_offer_plt(const prof_elf *elf, const prof_symbol_table *dynamic, prof_lookup *lookup);

#endif
