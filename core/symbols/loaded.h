/* Objects as this process has them loaded: the vDSO, and libraries whose file is gone. */
#ifndef PROF_SYMBOLS_LOADED_H
#define PROF_SYMBOLS_LOADED_H

#include "symbols/elf_file.h"

/* Opens the loaded object that has this identity, if there is one. */
bool prof_loaded_open(prof_elf *elf, const prof_object_identity *identity, bool *out_of_memory);

#endif
