/* Whether an ELF object is the build that was sampled. */
#ifndef PROF_SYMBOLS_IDENTITY_H
#define PROF_SYMBOLS_IDENTITY_H

#include "symbols/elf_file.h"

/* Fills the build id or, if there is none, the fingerprint. The other fields are zero. */
prof_object_identity prof_elf_identity(const prof_elf *elf);

/* A matching fingerprint is weak evidence: a function can be renamed without changing it. */
bool prof_elf_matches(const prof_elf *elf, const prof_object_identity *identity);

/* Compares a whole file with the checksum in a .gnu_debuglink section. */
bool prof_elf_has_checksum(const prof_elf *elf, uint32_t checksum);

#endif
