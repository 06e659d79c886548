/*
 * Holds the body of a large answer in compressed pieces, from when it is rendered until it is sent.
 * Formats that spell every stack out are several times the size of their profile.
 */
#ifndef PROF_RENDER_PACKED_H
#define PROF_RENDER_PACKED_H

#include "base/buffer.h"

/* A zeroed struct is empty. */
typedef struct prof_packed {
    prof_buffer pieces; /* each is its size, as a size_t, and a gzip member */
    size_t plain_length;
    size_t next; /* the offset of the piece to unpack next */
} prof_packed;

/*
 * Moves the contents of `out` to the end of `packed`, once the answer is large and they fill a
 * piece. A renderer calls it between records. `packed` may be NULL. A failure is left in `out`.
 */
void prof_pack(prof_packed *packed, prof_buffer *out);

/* Moves the rest of `out` likewise, if any of it was moved. */
void prof_pack_finish(prof_packed *packed, prof_buffer *out);

/* Replaces the contents of `out` with the next piece, which must exist. False without memory. */
bool prof_unpack(prof_packed *packed, prof_buffer *out);

void prof_packed_free(prof_packed *packed);

#endif
