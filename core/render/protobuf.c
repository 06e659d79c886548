#include "render/protobuf.h"

#include <string.h>

#define MAX_VARINT 10

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_LENGTH = 2,
    WIRE_FIXED32 = 5,
};

static size_t encode(unsigned char *bytes, uint64_t value)
{
    size_t length = 0;

    for (; value >= 0x80; value >>= 7) {
        bytes[length++] = (unsigned char)(value | 0x80);
    }
    bytes[length++] = (unsigned char)value;
    return length;
}

void prof_protobuf_varint(prof_buffer *out, uint64_t value)
{
    unsigned char bytes[MAX_VARINT];
    prof_buffer_append(out, bytes, encode(bytes, value));
}

void prof_protobuf_integer(prof_buffer *out, unsigned field, uint64_t value)
{
    if (value != 0) {
        prof_protobuf_varint(out, field << 3 | WIRE_VARINT);
        prof_protobuf_varint(out, value);
    }
}

size_t prof_protobuf_open(prof_buffer *out, unsigned field)
{
    prof_protobuf_varint(out, field << 3 | WIRE_LENGTH);
    return out->length;
}

void prof_protobuf_close(prof_buffer *out, size_t opened)
{
    unsigned char prefix[MAX_VARINT];
    size_t length = out->length - opened;
    size_t prefix_length = encode(prefix, length);

    if (prof_buffer_extend(out, prefix_length) != NULL) {
        memmove(out->data + opened + prefix_length, out->data + opened, length);
        memcpy(out->data + opened, prefix, prefix_length);
    }
}

void prof_protobuf_bytes(prof_buffer *out, unsigned field, const void *bytes, size_t length)
{
    size_t opened = prof_protobuf_open(out, field);
    prof_buffer_append(out, bytes, length);
    prof_protobuf_close(out, opened);
}

/* Nearly every tag, length and index has one or two bytes. */
static inline uint64_t read_varint(prof_cursor *message)
{
    const uint8_t *at = message->next;

    if (message->left < 2 || (at[0] & at[1]) >= 0x80) {
        return prof_cursor_uleb(message);
    }
    size_t length = at[0] < 0x80 ? 1 : 2;
    message->next += length;
    message->left -= length;
    return length == 1 ? at[0] : (at[0] & 0x7fU) | (unsigned)at[1] << 7;
}

uint64_t prof_protobuf_next_varint(prof_cursor *packed)
{
    return read_varint(packed);
}

bool prof_protobuf_next(prof_cursor *message, prof_protobuf_field *field)
{
    if (message->left == 0) {
        return false;
    }
    uint64_t tag = read_varint(message);
    uint64_t wire = tag & 7;

    *field = (prof_protobuf_field){.number = tag >> 3};
    if (wire == WIRE_VARINT) {
        field->integer = read_varint(message);
    } else if (wire == WIRE_LENGTH) {
        field->bytes = prof_cursor_split(message, read_varint(message));
    } else if (wire == WIRE_FIXED64 || wire == WIRE_FIXED32) {
        prof_cursor_take(message, wire == WIRE_FIXED64 ? 8 : 4);
    } else {
        prof_cursor_fail(message);
    }
    return !message->failed;
}
