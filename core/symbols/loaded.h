/*
 * Objects as this process has them loaded: the vDSO, and libraries whose file is gone.
 *
 * Their memory is copied through a pipe. An object that is unloaded meanwhile, or whose file was
 * truncated, then fails a system call where a plain read would fault.
 */
#ifndef PROF_SYMBOLS_LOADED_H
#define PROF_SYMBOLS_LOADED_H

#include "symbols/elf_file.h"

/* Opens the loaded object that has this identity, if there is one. */
bool prof_loaded_open(prof_elf *elf, const prof_object_identity *identity, bool *out_of_memory);

bool prof_loaded_copy(const prof_elf *elf, uintptr_t address, void *out, size_t size);

#endif
