/* Reads an executable or library as the loader mapped it. Signal-safe. */
#ifndef PROF_UNWIND_IMAGE_H
#define PROF_UNWIND_IMAGE_H

#include <link.h>

#include "unwind/frame.h"
#include "unwind/frame_index.h"

typedef struct {
    const Elf64_Phdr *headers;
    size_t header_count;
    uintptr_t bias; /* an address in memory minus its ELF virtual address */
} prof_image;

static inline prof_image prof_image_of(const struct dl_phdr_info *info)
{
    return (prof_image){info->dlpi_phdr, info->dlpi_phnum, info->dlpi_addr};
}

/* Returns the first program header of `type`, or NULL. */
const Elf64_Phdr *prof_image_header(const prof_image *image, uint32_t type);

/* Fills `image` from the ELF header at `address`. False if there is no readable one. */
bool prof_image_at(uintptr_t address, uintptr_t bias, prof_image *image);

/* Returns a cursor from `address` to the end of its readable segment, or a failed cursor. */
prof_cursor prof_image_bytes(const prof_image *image, uintptr_t address);

/* Returns the unwind tables of `image`: zeroed if it has no .eh_frame_hdr. */
prof_frame_tables prof_image_tables(const prof_image *image);

/* Fills `identity`, except `is_main`. Returns the build id's place in memory, or NULL. */
const uint8_t *prof_image_identify(const prof_image *image, prof_object_identity *identity);

#endif
