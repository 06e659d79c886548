#include "symbols/identity.h"

#include "base/imports.h"
#include "base/memory.h"
#include "unwind/cursor.h"

#define MAX_NOTES_SIZE 65536
#define MAX_CHECKSUMMED_SIZE ((uint64_t)128 * 1024 * 1024)
#define CHECKSUM_PIECE_SIZE 65536

static void skip_padding(prof_cursor *cursor, prof_bytes notes, size_t alignment)
{
    prof_cursor_take(cursor, -(notes.size - cursor->left) & (alignment - 1));
}

static void read_notes(const prof_elf *elf, uint64_t position, uint64_t size, uint64_t alignment,
                       prof_object_identity *identity)
{
    prof_bytes notes = prof_elf_read(elf, position, size < MAX_NOTES_SIZE ? size : MAX_NOTES_SIZE);
    prof_cursor cursor = prof_cursor_over(notes.data, notes.size);

    alignment = alignment == 8 ? 8 : 4;
    while (cursor.left > 0 && identity->build_id_length == 0) {
        Elf64_Nhdr note = {0};

        prof_cursor_copy(&cursor, &note, sizeof(note));
        const uint8_t *owner = prof_cursor_take(&cursor, note.n_namesz);
        skip_padding(&cursor, notes, alignment);
        prof_cursor value = prof_cursor_split(&cursor, note.n_descsz);
        if (!cursor.failed && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof("GNU") &&
            memcmp(owner, "GNU", sizeof("GNU")) == 0) {
            identity->build_id_length =
                note.n_descsz < PROF_MAX_BUILD_ID ? note.n_descsz : PROF_MAX_BUILD_ID;
            prof_cursor_copy(&value, identity->build_id, identity->build_id_length);
        }
        skip_padding(&cursor, notes, alignment);
    }
    prof_free(notes.data);
}

static void read_build_id(const prof_elf *elf, prof_object_identity *identity)
{
    /* In a debug file, only the section headers say where the notes are. */
    if (!prof_elf_has_code(elf)) {
        for (size_t i = 0; i < elf->section_count && identity->build_id_length == 0; i++) {
            const Elf64_Shdr *notes = &elf->sections[i];

            if (notes->sh_type == SHT_NOTE) {
                read_notes(elf, notes->sh_offset, notes->sh_size, notes->sh_addralign, identity);
            }
        }
        return;
    }
    for (size_t i = 0; i < elf->segment_count && identity->build_id_length == 0; i++) {
        const Elf64_Phdr *notes = &elf->segments[i];

        if (notes->p_type == PT_NOTE) {
            read_notes(elf, elf->kind == PROF_ELF_LOADED ? notes->p_vaddr : notes->p_offset,
                       notes->p_filesz, notes->p_align, identity);
        }
    }
}

static uint64_t fingerprint(const prof_elf *elf)
{
    const Elf64_Phdr *segment = prof_elf_segment(elf, PT_GNU_EH_FRAME);
    prof_bytes index = {0};

    if (segment != NULL) {
        index = prof_elf_read_address(elf, segment->p_vaddr, segment->p_filesz);
    }
    uint64_t hash = prof_object_fingerprint(elf->segments, elf->segment_count * sizeof(Elf64_Phdr),
                                            index.data, index.size);
    prof_free(index.data);
    return hash;
}

prof_object_identity prof_elf_identity(const prof_elf *elf)
{
    prof_object_identity identity = {0};

    read_build_id(elf, &identity);
    if (identity.build_id_length == 0) {
        identity.fingerprint = fingerprint(elf);
    }
    return identity;
}

bool prof_elf_matches(const prof_elf *elf, const prof_object_identity *identity)
{
    prof_object_identity found = prof_elf_identity(elf);

    return found.build_id_length == identity->build_id_length &&
           memcmp(found.build_id, identity->build_id, found.build_id_length) == 0 &&
           (found.build_id_length > 0 || found.fingerprint == identity->fingerprint);
}

bool prof_elf_has_checksum(const prof_elf *elf, uint32_t checksum)
{
    uint64_t size = (uint64_t)elf->status.st_size;
    uint8_t *piece = prof_elf_alloc(elf, CHECKSUM_PIECE_SIZE, 1);
    bool readable = piece != NULL && size <= MAX_CHECKSUMMED_SIZE;
    uLong sum = 0;

    for (uint64_t offset = 0; readable && offset < size; offset += CHECKSUM_PIECE_SIZE) {
        uInt length = size - offset < CHECKSUM_PIECE_SIZE ? size - offset : CHECKSUM_PIECE_SIZE;

        readable = prof_elf_copy(elf, offset, piece, length);
        sum = prof_import.crc32(sum, piece, length);
    }
    prof_free(piece);
    return readable && sum == checksum;
}
