/* Writing the protocol buffers wire format. Failure is the buffer's, and sticky. */
#ifndef PROF_RENDER_PROTOBUF_H
#define PROF_RENDER_PROTOBUF_H

#include <stdint.h>

#include "base/buffer.h"

/* One item of a packed field. A negative int64 is its two's complement. */
void prof_protobuf_varint(prof_buffer *out, uint64_t value);

/* Zero is the default, and is left out. */
void prof_protobuf_integer(prof_buffer *out, unsigned field, uint64_t value);

void prof_protobuf_bytes(prof_buffer *out, unsigned field, const void *bytes, size_t length);

/* What is written between these two becomes one message or packed field. They nest. */
size_t prof_protobuf_open(prof_buffer *out, unsigned field);
void prof_protobuf_close(prof_buffer *out, size_t opened);

#endif
