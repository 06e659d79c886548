/* MiniDebugInfo: the compressed symbol table that Fedora and RHEL leave in binaries. */
#ifndef PROF_SYMBOLS_MINI_DEBUG_H
#define PROF_SYMBOLS_MINI_DEBUG_H

#include "symbols/lookup.h"

/* Offers the symbols in .gnu_debugdata. False if there are none. */
bool prof_offer_mini_debug(const prof_elf *elf, prof_lookup *lookup);

#endif
