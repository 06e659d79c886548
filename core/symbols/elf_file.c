#include "symbols/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/imports.h"
#include "base/loader.h"
#include "base/memory.h"

#define MAX_HEADERS 4096
#define NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB)

int prof_open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) != 0) {
        return -1;
    }
    if (S_ISREG(status->st_mode)) {
        int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

        if (descriptor < 0 || (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode))) {
            return descriptor;
        }
        close(descriptor);
    }
    errno = ENOEXEC;
    return -1;
}

void *prof_elf_alloc(const prof_elf *elf, size_t count, size_t size)
{
    void *block = prof_alloc(count, size);

    *elf->out_of_memory |= block == NULL;
    return block;
}

/* Extended numbering is refused: only relocatable files need it, and libelf allocates by it. */
static bool is_supported(const Elf64_Ehdr *header)
{
    return memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == NATIVE_ORDER &&
           header->e_phnum <= MAX_HEADERS && header->e_shnum <= MAX_HEADERS &&
           (header->e_shnum > 0 || header->e_shoff == 0);
}

static bool copy_headers(prof_elf *elf, Elf *parsed)
{
    elf->segments = prof_elf_alloc(elf, elf->header.e_phnum, sizeof(Elf64_Phdr));
    elf->sections = prof_elf_alloc(elf, elf->header.e_shnum, sizeof(Elf64_Shdr));
    if (elf->segments == NULL || elf->sections == NULL) {
        return false;
    }
    while (elf->segment_count < elf->header.e_phnum &&
           prof_import.gelf_getphdr(parsed, (int)elf->segment_count,
                                    &elf->segments[elf->segment_count])) {
        elf->segment_count++;
    }
    while (elf->section_count < elf->header.e_shnum &&
           prof_import.gelf_getshdr(prof_import.elf_getscn(parsed, elf->section_count),
                                    &elf->sections[elf->section_count])) {
        elf->section_count++;
    }
    if (elf->header.e_shstrndx < elf->section_count) {
        elf->section_names = prof_elf_read_section(elf, &elf->sections[elf->header.e_shstrndx]);
    }
    return true;
}

static bool read_headers(prof_elf *elf)
{
    bool read = false;

    if (prof_elf_copy(elf, 0, &elf->header, sizeof(elf->header)) && is_supported(&elf->header)) {
        prof_import.elf_version(EV_CURRENT);
        errno = 0;
        Elf *parsed = elf->kind == PROF_ELF_FILE
                          ? prof_import.elf_begin(elf->descriptor, ELF_C_READ, NULL)
                          : prof_import.elf_memory(elf->contents.data, elf->contents.size);
        read = parsed != NULL && copy_headers(elf, parsed);
        /* Under ulimit -v, a malloc that finds no room for an arena succeeds but sets errno. */
        *elf->out_of_memory |=
            errno == ENOMEM && (!read || elf->segment_count < elf->header.e_phnum ||
                                elf->section_count < elf->header.e_shnum);
        prof_import.elf_end(parsed);
    }
    if (!read) {
        prof_elf_close(elf);
        errno = ENOEXEC;
    }
    return read;
}

bool prof_elf_open(prof_elf *elf, const char *path, bool *out_of_memory)
{
    *elf = (prof_elf){.kind = PROF_ELF_FILE};
    elf->out_of_memory = out_of_memory;
    elf->descriptor = prof_open_regular(path, &elf->status);
    return elf->descriptor >= 0 && read_headers(elf);
}

bool prof_elf_open_bytes(prof_elf *elf, prof_bytes contents, bool *out_of_memory)
{
    *elf = (prof_elf){.kind = PROF_ELF_BYTES, .contents = contents};
    elf->out_of_memory = out_of_memory;
    return read_headers(elf);
}

void prof_elf_close(prof_elf *elf)
{
    if (elf->kind == PROF_ELF_FILE) {
        close(elf->descriptor);
    } else if (elf->kind == PROF_ELF_LOADED) {
        prof_copier_close(&elf->copier);
    }
    prof_free(elf->segments);
    prof_free(elf->sections);
    prof_free(elf->section_names.data);
}

bool prof_elf_changed(const prof_elf *elf)
{
    struct stat now;

    if (elf->kind != PROF_ELF_FILE) {
        return elf->kind == PROF_ELF_LOADED && prof_loader_unloads() != elf->unloads;
    }
    return fstat(elf->descriptor, &now) != 0 || now.st_size != elf->status.st_size ||
           now.st_mtim.tv_sec != elf->status.st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != elf->status.st_mtim.tv_nsec;
}

bool prof_elf_has_code(const prof_elf *elf)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        if (elf->sections[i].sh_flags & SHF_EXECINSTR) {
            return elf->sections[i].sh_type != SHT_NOBITS;
        }
    }
    return elf->section_count == 0;
}

const Elf64_Phdr *prof_elf_segment(const prof_elf *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        if (elf->segments[i].p_type == type) {
            return &elf->segments[i];
        }
    }
    return NULL;
}

const Elf64_Phdr *prof_elf_segment_at(const prof_elf *elf, uint64_t address)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];

        if (segment->p_type == PT_LOAD && address >= segment->p_vaddr &&
            address - segment->p_vaddr < segment->p_filesz) {
            return segment;
        }
    }
    return NULL;
}

const Elf64_Shdr *prof_elf_section(const prof_elf *elf, const char *name)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const Elf64_Shdr *section = &elf->sections[i];

        if (section->sh_type != SHT_NOBITS &&
            strcmp(prof_string_at(elf->section_names, section->sh_name), name) == 0) {
            return section;
        }
    }
    return NULL;
}

static bool holds(const prof_elf *elf, uint64_t position, uint64_t size)
{
    uint64_t total = elf->kind == PROF_ELF_FILE    ? (uint64_t)elf->status.st_size
                     : elf->kind == PROF_ELF_BYTES ? elf->contents.size
                                                   : UINT64_MAX;
    return position <= total && size <= total - position;
}

static bool copy_from_file(int descriptor, uint64_t offset, char *out, size_t size)
{
    while (size > 0) {
        ssize_t count = pread(descriptor, out, size, (off_t)offset);

        if (count <= 0) {
            return false;
        }
        out += count;
        offset += (size_t)count;
        size -= (size_t)count;
    }
    return true;
}

bool prof_elf_copy(const prof_elf *elf, uint64_t position, void *out, size_t size)
{
    if (!holds(elf, position, size)) {
        return false;
    }
    if (elf->kind == PROF_ELF_BYTES) {
        memcpy(out, (const char *)elf->contents.data + position, size);
        return true;
    }
    return elf->kind == PROF_ELF_FILE
               ? copy_from_file(elf->descriptor, position, out, size)
               : prof_copier_read(&elf->copier, elf->bias + position, out, size);
}

prof_bytes prof_elf_read(const prof_elf *elf, uint64_t position, uint64_t size)
{
    if (size == 0 || size > PROF_MAX_TABLE_SIZE || !holds(elf, position, size)) {
        return (prof_bytes){0};
    }
    void *data = prof_elf_alloc(elf, size + 1, 1);
    if (data == NULL || !prof_elf_copy(elf, position, data, size)) {
        prof_free(data);
        return (prof_bytes){0};
    }
    return (prof_bytes){data, size};
}

prof_bytes prof_elf_read_address(const prof_elf *elf, uint64_t address, uint64_t size)
{
    const Elf64_Phdr *segment = prof_elf_segment_at(elf, address);

    if (segment == NULL || size > segment->p_filesz - (address - segment->p_vaddr)) {
        return (prof_bytes){0};
    }
    if (elf->kind == PROF_ELF_LOADED) {
        return prof_elf_read(elf, address, size);
    }
    return prof_elf_read(elf, segment->p_offset + (address - segment->p_vaddr), size);
}

prof_bytes prof_elf_read_section(const prof_elf *elf, const Elf64_Shdr *section)
{
    if (section == NULL || section->sh_type == SHT_NOBITS || (section->sh_flags & SHF_COMPRESSED)) {
        return (prof_bytes){0};
    }
    return prof_elf_read(elf, section->sh_offset, section->sh_size);
}
