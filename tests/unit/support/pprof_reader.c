#include "support/pprof_reader.h"

#include <string.h>
#include <zlib.h>

#include "support/unit.h"

typedef struct {
    unsigned field;
    uint64_t integer;
    pprof_span bytes;
} item;

pprof_span pprof_unpack(prof_buffer *buffer)
{
    z_stream stream = {.next_in = (unsigned char *)buffer->data,
                       .avail_in = (unsigned)buffer->length};
    prof_buffer plain = {0};
    unsigned char chunk[4096];
    int status = inflateInit2(&stream, MAX_WBITS + 16);

    while (status == Z_OK) {
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = inflate(&stream, Z_NO_FLUSH);
        prof_buffer_append(&plain, chunk, sizeof(chunk) - stream.avail_out);
    }
    assert_int_equal(status, Z_STREAM_END);
    inflateEnd(&stream);
    prof_buffer_free(buffer);
    *buffer = plain;

    const unsigned char *start = (const unsigned char *)prof_buffer_text(buffer);
    return (pprof_span){start, start + buffer->length};
}

uint64_t pprof_next(pprof_span *packed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && packed->at < packed->end; shift += 7) {
        value |= (uint64_t)(*packed->at & 0x7f) << shift;
        if (*packed->at++ < 0x80) {
            return value;
        }
    }
    fail_msg("a varint does not end");
    return 0;
}

static item next_item(pprof_span *message)
{
    uint64_t tag = pprof_next(message);
    item next = {.field = (unsigned)(tag >> 3), .integer = pprof_next(message)};

    if (tag % 8 != 0) {
        assert_int_equal(tag % 8, 2);
        assert_true(next.integer <= (uint64_t)(message->end - message->at));
        next.bytes = (pprof_span){message->at, message->at + next.integer};
        message->at = next.bytes.end;
    }
    return next;
}

static item find_item(pprof_span message, unsigned field, size_t index)
{
    while (message.at < message.end) {
        item next = next_item(&message);
        if (next.field == field && index-- == 0) {
            return next;
        }
    }
    return (item){0};
}

size_t pprof_count(pprof_span message, unsigned field)
{
    size_t count = 0;

    while (message.at < message.end) {
        count += next_item(&message).field == field;
    }
    return count;
}

pprof_span pprof_part(pprof_span message, unsigned field, size_t index)
{
    item found = find_item(message, field, index);
    assert_int_equal(found.field, field);
    return found.bytes;
}

uint64_t pprof_integer(pprof_span message, unsigned field)
{
    return find_item(message, field, 0).integer;
}

void pprof_assert_text(pprof_span profile, pprof_span message, unsigned field, const char *expected)
{
    pprof_span text = pprof_part(profile, 6, pprof_integer(message, field));
    assert_int_equal(text.end - text.at, strlen(expected));
    assert_memory_equal(text.at, expected, strlen(expected));
}

int64_t pprof_total(pprof_span profile, size_t index)
{
    int64_t total = 0;

    while (profile.at < profile.end) {
        item next = next_item(&profile);
        if (next.field == 2) {
            pprof_span values = pprof_part(next.bytes, 2, 0);
            for (size_t i = 0; i < index; i++) {
                pprof_next(&values);
            }
            total += (int64_t)pprof_next(&values);
        }
    }
    return total;
}
