/* Reads the program and its libraries as the dynamic loader sees them. Not signal-safe. */
#ifndef PROF_SAMPLING_LIBRARIES_H
#define PROF_SAMPLING_LIBRARIES_H

#include "base/buffer.h"
#include "unwind/image.h"

/* Returns the loaded segment of `library` that holds `address` in memory, or NULL. */
const Elf64_Phdr *prof_library_segment(const prof_image *library, uintptr_t address);

/* Returns the dynamic symbol by which `library` defines the function `name`, or NULL. */
const Elf64_Sym *prof_library_function(const prof_image *library, const char *name);

/* Visits each word that the loader fills with the symbol `name`, or with any if that is NULL. */
void prof_library_each_slot(const prof_image *library, const char *name,
                            void (*visit)(void *context, uintptr_t slot), void *context);

/*
 * Visits each library while it is fully loaded and cannot be unloaded. One that is loaded during
 * the call may be missed. False when out of memory.
 */
bool prof_libraries_each(void (*visit)(void *context, const prof_image *library), void *context);

#endif
