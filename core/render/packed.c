#include "render/packed.h"

#include <string.h>

#include "render/gzip.h"

#define PACKED_FROM ((size_t)8 << 20)

/* The event loop unpacks one in each turn. */
#define PIECE_SIZE ((size_t)256 << 10)

static void add_piece(prof_packed *packed, const prof_buffer *plain)
{
    prof_buffer *pieces = &packed->pieces;
    size_t start = pieces->length;

    if (prof_buffer_extend(pieces, sizeof(size_t)) == NULL || !prof_gzip(pieces, plain)) {
        pieces->failed = true;
        return;
    }
    size_t size = pieces->length - start - sizeof(size);
    memcpy(pieces->data + start, &size, sizeof(size));
    packed->plain_length += plain->length;
}

static void move(prof_packed *packed, prof_buffer *out)
{
    bool failed = out->failed;

    /* The last piece takes the remainder. */
    for (size_t at = 0, size; at < out->length; at += size) {
        size = out->length - at < 2 * PIECE_SIZE ? out->length - at : PIECE_SIZE;
        add_piece(packed, &(prof_buffer){.data = out->data + at, .length = size});
    }
    if (out->length >= PACKED_FROM) {
        prof_buffer_free(out);
    }
    prof_buffer_truncate(out, 0);
    out->failed = failed || packed->pieces.failed;
}

void prof_pack(prof_packed *packed, prof_buffer *out)
{
    if (packed != NULL && out->length >= (packed->plain_length > 0 ? PIECE_SIZE : PACKED_FROM)) {
        move(packed, out);
    }
}

void prof_pack_finish(prof_packed *packed, prof_buffer *out)
{
    if (packed->plain_length > 0) {
        move(packed, out);
    }
}

bool prof_unpack(prof_packed *packed, prof_buffer *out)
{
    const char *piece = packed->pieces.data + packed->next;
    size_t size;

    memcpy(&size, piece, sizeof(size));
    packed->next += sizeof(size) + size;
    prof_buffer_truncate(out, 0);
    return prof_gunzip(out, piece + sizeof(size), size, 2 * PIECE_SIZE);
}

void prof_packed_free(prof_packed *packed)
{
    prof_buffer_free(&packed->pieces);
    *packed = (prof_packed){0};
}
