/*
 * A 64-bit ELF object in a file, in a block of memory, or loaded in this process. Its contents are
 * copied and never mapped or touched in place, so a file that shrinks cannot raise SIGBUS.
 */
#ifndef PROF_SYMBOLS_ELF_FILE_H
#define PROF_SYMBOLS_ELF_FILE_H

#include <elf.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/copier.h"
#include "unwind/frame.h"

/* No single table is read if it is larger. */
#define PROF_MAX_TABLE_SIZE ((uint64_t)32 * 1024 * 1024)

/* Owned bytes, followed by a NUL. Zeroed, and after a failed read, it is empty. */
typedef struct {
    void *data;
    size_t size;
} prof_bytes;

typedef struct {
    enum {
        PROF_ELF_FILE,
        PROF_ELF_BYTES,
        PROF_ELF_LOADED
    } kind;
    bool *out_of_memory; /* sticky, and shared with the caller */

    int descriptor; /* PROF_ELF_FILE */
    struct stat status;
    prof_bytes contents; /* PROF_ELF_BYTES; borrowed */
    uintptr_t bias;      /* PROF_ELF_LOADED */
    uint64_t unloads;
    prof_copier copier; /* since the object may be unloaded at any time */

    Elf64_Ehdr header; /* zero when loaded */
    Elf64_Phdr *segments;
    size_t segment_count;
    Elf64_Shdr *sections; /* none when loaded */
    size_t section_count;
    prof_bytes section_names;
} prof_elf;

/* Opens `path` if it is a regular file, so no FIFO can block it. Else returns -1 and sets errno. */
int prof_open_regular(const char *path, struct stat *status);

/* Open an object, to be closed with prof_elf_close. Bad contents in a file set errno to ENOEXEC. */
bool prof_elf_open(prof_elf *elf, const char *path, bool *out_of_memory);
bool prof_elf_open_bytes(prof_elf *elf, prof_bytes contents, bool *out_of_memory);
void prof_elf_close(prof_elf *elf);

/* Tells whether the object has changed since it was opened, so that reads may mix two builds. */
bool prof_elf_changed(const prof_elf *elf);

/* Tells whether `elf` holds its segments. A separate debug file only describes them. */
bool prof_elf_has_code(const prof_elf *elf);

/* Find the first segment or section that matches, or NULL. Empty sections are not found. */
const Elf64_Phdr *prof_elf_segment(const prof_elf *elf, uint32_t type);
const Elf64_Phdr *prof_elf_segment_at(const prof_elf *elf, uint64_t address);
const Elf64_Shdr *prof_elf_section(const prof_elf *elf, const char *name);

/* Read `size` bytes. `position` is a file offset, or an ELF virtual address in a loaded object. */
bool prof_elf_copy(const prof_elf *elf, uint64_t position, void *out, size_t size);
prof_bytes prof_elf_read(const prof_elf *elf, uint64_t position, uint64_t size);
prof_bytes prof_elf_read_address(const prof_elf *elf, uint64_t address, uint64_t size);

/* Reads all of `section`. The result is empty if that is NULL. */
prof_bytes prof_elf_read_section(const prof_elf *elf, const Elf64_Shdr *section);

/* Allocates as prof_alloc does, and sets `elf->out_of_memory` on failure. */
void *prof_elf_alloc(const prof_elf *elf, size_t count, size_t size);

/* Returns the string at `offset` in a string table, or "" if that lies outside it. */
static inline const char *prof_string_at(prof_bytes strings, uint64_t offset)
{
    return offset < strings.size ? (const char *)strings.data + offset : "";
}

#endif
