/* The part of an object's DWARF that line numbers need, as a small ELF file in memory. */
#ifndef PROF_SYMBOLS_DWARF_IMAGE_H
#define PROF_SYMBOLS_DWARF_IMAGE_H

#include "symbols/elf_file.h"

/*
 * Given the real file, libdw would inflate every section with malloc and without limit, and would
 * open and map a dwz file by itself. Given this image, it does neither.
 */

/* Returns the size of `elf`'s image, or 0 if it has no line table that can be read. */
uint64_t prof_dwarf_image_size(const prof_elf *elf);

/* Builds the image, of `size` bytes. It is empty on failure, or if `deadline` passes first. */
prof_bytes prof_dwarf_image_build(const prof_elf *elf, uint64_t size, int64_t deadline);

/* Returns the .debug_line section inside `image`. */
prof_bytes prof_dwarf_image_lines(prof_bytes image);

#endif
