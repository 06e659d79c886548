/* The protocol buffers wire format. Failure is the buffer's or the cursor's, and sticky. */
#ifndef PROF_RENDER_PROTOBUF_H
#define PROF_RENDER_PROTOBUF_H

#include <stdint.h>

#include "base/buffer.h"
#include "unwind/cursor.h"

/* Appends one item of a packed field. A negative int64 is its two's complement. */
void prof_protobuf_varint(prof_buffer *out, uint64_t value);

/* Appends an integer field, unless `value` is the default, zero. */
void prof_protobuf_integer(prof_buffer *out, unsigned field, uint64_t value);

void prof_protobuf_bytes(prof_buffer *out, unsigned field, const void *bytes, size_t length);

/* Begin and end a message or a packed field. Give the second what the first returned. They nest. */
size_t prof_protobuf_open(prof_buffer *out, unsigned field);
void prof_protobuf_close(prof_buffer *out, size_t opened);

typedef struct {
    uint64_t number;
    uint64_t integer;  /* 0 unless it is a varint */
    prof_cursor bytes; /* of a string, a message or a packed field; else `next` is NULL */
} prof_protobuf_field;

/* Reads one item of a packed field. */
uint64_t prof_protobuf_next_varint(prof_cursor *packed);

/* Reads the next `field` of `message`. False at its end, or once it has failed. */
bool prof_protobuf_next(prof_cursor *message, prof_protobuf_field *field);

#endif
