/* Whether an ELF object is the build that was sampled. */
#ifndef PROF_SYMBOLS_IDENTITY_H
#define PROF_SYMBOLS_IDENTITY_H

#include "symbols/elf_file.h"

/* Returns `elf`'s build id or, if it has none, its fingerprint. The other fields are zero. */
prof_object_identity prof_elf_identity(const prof_elf *elf);

/* Tells whether `elf` has `identity`. A fingerprint is weak evidence: renames do not change it. */
bool prof_elf_matches(const prof_elf *elf, const prof_object_identity *identity);

/* Compares a whole file with the checksum in a .gnu_debuglink section. */
bool prof_elf_has_checksum(const prof_elf *elf, uint32_t checksum);

#endif
