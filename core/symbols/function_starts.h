/* Where unnamed functions begin, so that all addresses in one share a name. */
#ifndef PROF_SYMBOLS_FUNCTION_STARTS_H
#define PROF_SYMBOLS_FUNCTION_STARTS_H

#include "symbols/lookup.h"

/* Sets `start` in each query that has no symbol and that an .eh_frame entry covers. */
void prof_find_function_starts(const prof_elf *elf, prof_lookup *lookup);

#endif
