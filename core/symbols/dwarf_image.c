#include "symbols/dwarf_image.h"

#include "base/clock.h"
#include "base/imports.h"
#include "base/memory.h"

#define PIECE_SIZE 65536
#define NAME_SIZE 24

static const char NAMES[][NAME_SIZE] = {
    "",
    ".shstrtab",
    ".debug_line",
    ".debug_info",
    ".debug_abbrev",
    ".debug_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_addr",
    ".debug_str_offsets",
    ".debug_line_str",
};

enum {
    NAMES_SECTION = 1,
    LINE_SECTION,
    INFO_SECTION,
    SECTION_COUNT = PROF_COUNT_OF(NAMES)
};

typedef struct {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[SECTION_COUNT][NAME_SIZE];
} image_head;

/* 0 if the section is absent or compressed with anything but zlib. */
static uint64_t unpacked_size(const prof_elf *elf, const Elf64_Shdr *section)
{
    Elf64_Chdr header;

    if (section == NULL) {
        return 0;
    }
    uint64_t size = section->sh_size;
    if (section->sh_flags & SHF_COMPRESSED) {
        bool known = prof_elf_copy(elf, section->sh_offset, &header, sizeof(header)) &&
                     header.ch_type == ELFCOMPRESS_ZLIB;
        size = known ? header.ch_size : 0;
    }
    return size < UINT32_MAX ? size : UINT32_MAX;
}

uint64_t prof_dwarf_image_size(const prof_elf *elf)
{
    uint64_t total = sizeof(image_head);

    for (size_t i = LINE_SECTION; i < SECTION_COUNT; i++) {
        uint64_t size = unpacked_size(elf, prof_elf_section(elf, NAMES[i]));

        if (size == 0 && i <= INFO_SECTION) {
            return 0;
        }
        total += size + 1;
    }
    return total;
}

static void *allocate(void *elf, uInt count, uInt size)
{
    return prof_elf_alloc(elf, count, size);
}

static void release(void *elf __attribute__((unused)), void *block)
{
    prof_free(block);
}

static bool inflate_section(const prof_elf *elf, const Elf64_Shdr *section, prof_bytes out,
                            int64_t deadline)
{
    z_stream stream = {.next_out = out.data,
                       .avail_out = (uInt)out.size,
                       .zalloc = allocate,
                       .zfree = release,
                       .opaque = (void *)elf};
    uint8_t *piece = prof_elf_alloc(elf, PIECE_SIZE, 1);
    int status = piece != NULL ? prof_import.inflateInit(&stream) : Z_MEM_ERROR;

    for (uint64_t done = sizeof(Elf64_Chdr);
         status == Z_OK && done < section->sh_size && prof_now() < deadline; done += PIECE_SIZE) {
        uint64_t left = section->sh_size - done;

        stream.next_in = piece;
        stream.avail_in = left < PIECE_SIZE ? (uInt)left : PIECE_SIZE;
        status = prof_elf_copy(elf, section->sh_offset + done, piece, stream.avail_in)
                     ? prof_import.inflate(&stream, Z_NO_FLUSH)
                     : Z_ERRNO;
    }
    prof_import.inflateEnd(&stream);
    prof_free(piece);
    return status == Z_STREAM_END && stream.avail_out == 0;
}

static void write_head(const prof_elf *elf, image_head *head)
{
    head->header = elf->header;
    head->header.e_type = ET_DYN;
    head->header.e_phoff = 0;
    head->header.e_phnum = 0;
    head->header.e_shoff = offsetof(image_head, sections);
    head->header.e_shentsize = sizeof(Elf64_Shdr);
    head->header.e_shnum = SECTION_COUNT;
    head->header.e_shstrndx = NAMES_SECTION;
    head->sections[NAMES_SECTION] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = offsetof(image_head, names), .sh_size = sizeof(NAMES)};
    memcpy(head->names, NAMES, sizeof(NAMES));
}

static bool write_sections(const prof_elf *elf, prof_bytes image, int64_t deadline)
{
    image_head *head = image.data;
    uint64_t offset = sizeof(*head);

    for (size_t i = LINE_SECTION; i < SECTION_COUNT; i++) {
        const Elf64_Shdr *section = prof_elf_section(elf, NAMES[i]);
        prof_bytes out = {(char *)image.data + offset, unpacked_size(elf, section)};

        if (out.size == 0) {
            continue;
        }
        if (out.size >= image.size - offset ||
            !(section->sh_flags & SHF_COMPRESSED
                  ? inflate_section(elf, section, out, deadline)
                  : prof_elf_copy(elf, section->sh_offset, out.data, out.size))) {
            return false;
        }
        head->sections[i] = (Elf64_Shdr){.sh_name = (uint32_t)(i * NAME_SIZE),
                                         .sh_type = SHT_PROGBITS,
                                         .sh_offset = offset,
                                         .sh_size = out.size,
                                         .sh_addralign = 1};
        offset += out.size + 1; /* a NUL ends any string that the section leaves open */
    }
    return true;
}

prof_bytes prof_dwarf_image_build(const prof_elf *elf, uint64_t size, int64_t deadline)
{
    prof_bytes image = {prof_elf_alloc(elf, size, 1), size};

    if (image.data == NULL || !write_sections(elf, image, deadline)) {
        prof_free(image.data);
        return (prof_bytes){0};
    }
    write_head(elf, image.data);
    return image;
}

prof_bytes prof_dwarf_image_lines(prof_bytes image)
{
    const Elf64_Shdr *section = &((const image_head *)image.data)->sections[LINE_SECTION];
    return (prof_bytes){(char *)image.data + section->sh_offset, section->sh_size};
}
