#include "render/gzip.h"

#include <limits.h>
#include <string.h>

#include "base/imports.h"
#include "base/memory.h"

#define GZIP_WRAPPER 16
#define MEMORY_LEVEL 8

static void *allocate(void *context, unsigned count, unsigned size)
{
    (void)context;
    return prof_alloc(count, size);
}

static void release(void *context, void *block)
{
    (void)context;
    prof_free(block);
}

bool prof_gzip(prof_buffer *out, const prof_buffer *plain)
{
    z_stream stream = {.zalloc = allocate, .zfree = release};
    unsigned char chunk[8192];
    int status = Z_OK;

    if (plain->failed || plain->length > UINT_MAX ||
        prof_import.deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                                 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
        return false;
    }
    stream.next_in = (unsigned char *)plain->data;
    stream.avail_in = (unsigned)plain->length;
    while (status == Z_OK && !out->failed) {
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = prof_import.deflate(&stream, Z_FINISH);
        prof_buffer_append(out, chunk, sizeof(chunk) - stream.avail_out);
    }
    prof_import.deflateEnd(&stream);
    return status == Z_STREAM_END && !out->failed;
}

bool prof_is_gzip(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

bool prof_gunzip(prof_buffer *plain, const void *bytes, size_t size, size_t most)
{
    z_stream stream = {.zalloc = allocate, .zfree = release};
    unsigned char chunk[16384];
    int status = prof_import.inflateInit2(&stream, MAX_WBITS + GZIP_WRAPPER);

    stream.next_in = (unsigned char *)bytes;
    stream.avail_in = size < UINT_MAX ? (unsigned)size : UINT_MAX;
    while (status == Z_OK && !plain->failed && plain->length <= most) {
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = prof_import.inflate(&stream, Z_NO_FLUSH);
        prof_buffer_append(plain, chunk, sizeof(chunk) - stream.avail_out);
    }
    prof_import.inflateEnd(&stream);
    plain->failed |= status == Z_MEM_ERROR;
    return status == Z_STREAM_END && !plain->failed;
}
