#include "unwind/image.h"

#include "unwind/stack.h"

bool prof_image_at(uintptr_t address, uintptr_t bias, prof_image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)address;

    if (!prof_is_readable(address, sizeof(*header)) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_phoff % sizeof(uint64_t) != 0) {
        return false;
    }
    *image = (prof_image){.headers = (const Elf64_Phdr *)(address + header->e_phoff),
                          .header_count = header->e_phnum,
                          .bias = bias};
    return prof_is_readable((uintptr_t)image->headers, image->header_count * sizeof(Elf64_Phdr));
}

static const Elf64_Phdr *segment_holding(const prof_image *image, uint64_t address)
{
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *header = &image->headers[i];

        if (header->p_type == PT_LOAD && (header->p_flags & PF_R) != 0 &&
            address - header->p_vaddr < header->p_filesz) {
            return header;
        }
    }
    return NULL;
}

prof_cursor prof_image_bytes(const prof_image *image, uintptr_t address)
{
    const Elf64_Phdr *segment = segment_holding(image, address - image->bias);

    if (segment == NULL) {
        return (prof_cursor){.failed = true};
    }
    return prof_cursor_over((const void *)address,
                            image->bias + segment->p_vaddr + segment->p_filesz - address);
}

static prof_cursor contents_of(const prof_image *image, const Elf64_Phdr *header)
{
    prof_cursor bytes = prof_image_bytes(image, image->bias + header->p_vaddr);

    return prof_cursor_split(&bytes, header->p_filesz);
}

const Elf64_Phdr *prof_image_header(const prof_image *image, uint32_t type)
{
    for (size_t i = 0; i < image->header_count; i++) {
        if (image->headers[i].p_type == type) {
            return &image->headers[i];
        }
    }
    return NULL;
}

prof_frame_tables prof_image_tables(const prof_image *image)
{
    const Elf64_Phdr *index = prof_image_header(image, PT_GNU_EH_FRAME);
    const Elf64_Phdr *segment = index != NULL ? segment_holding(image, index->p_vaddr) : NULL;

    if (segment == NULL) {
        return (prof_frame_tables){0};
    }
    return (prof_frame_tables){.bytes = (const uint8_t *)(image->bias + segment->p_vaddr),
                               .size = segment->p_filesz,
                               .address = segment->p_vaddr,
                               .index_address = index->p_vaddr};
}

static const uint8_t *find_build_id(prof_cursor notes, size_t alignment, uint32_t *length)
{
    while (notes.left > 0) {
        uint32_t name_size = prof_cursor_u32(&notes);
        uint32_t size = prof_cursor_u32(&notes);
        uint32_t type = prof_cursor_u32(&notes);
        const uint8_t *name = prof_cursor_take(&notes, name_size);

        prof_cursor_take(&notes, -(uintptr_t)notes.next % alignment);
        const uint8_t *contents = prof_cursor_take(&notes, size);
        if (!notes.failed && type == NT_GNU_BUILD_ID && name_size == sizeof(ELF_NOTE_GNU) &&
            memcmp(name, ELF_NOTE_GNU, name_size) == 0 && size > 0) {
            *length = size < PROF_MAX_BUILD_ID ? size : PROF_MAX_BUILD_ID;
            return contents;
        }
        prof_cursor_take(&notes, -(uintptr_t)notes.next % alignment);
    }
    return NULL;
}

static void add_text(prof_object_identity *identity, const Elf64_Phdr *segment)
{
    if (identity->text_end == 0) { /* ELF sorts segments by address */
        identity->text_start = segment->p_vaddr;
        identity->text_offset = segment->p_offset;
    }
    identity->text_end = segment->p_vaddr + segment->p_memsz;
}

const uint8_t *prof_image_identify(const prof_image *image, prof_object_identity *identity)
{
    const uint8_t *build_id = NULL;

    *identity = (prof_object_identity){0};
    for (size_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *header = &image->headers[i];

        if (header->p_type == PT_LOAD && (header->p_flags & PF_X) != 0) {
            add_text(identity, header);
        } else if (header->p_type == PT_NOTE && build_id == NULL) {
            build_id = find_build_id(contents_of(image, header), header->p_align == 8 ? 8 : 4,
                                     &identity->build_id_length);
        }
    }
    if (build_id != NULL) {
        memcpy(identity->build_id, build_id, identity->build_id_length);
        return build_id;
    }

    const Elf64_Phdr *header = prof_image_header(image, PT_GNU_EH_FRAME);
    prof_cursor index = header != NULL ? contents_of(image, header) : (prof_cursor){0};
    identity->fingerprint = prof_object_fingerprint(
        image->headers, image->header_count * sizeof(Elf64_Phdr), index.next, index.left);
    return NULL;
}
