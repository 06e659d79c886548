/* A fast, non-cryptographic hash. Signal-safe. */
#ifndef PROF_BASE_HASH_H
#define PROF_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t prof_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

/* Maps `word` to an index below 2^bits. Consecutive words get different indices. */
static inline size_t prof_hash_index(uint64_t word, unsigned bits)
{
    return (size_t)(word * 0x9e3779b97f4a7c15U >> (64 - bits));
}

static inline uint64_t prof_hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    const unsigned char *next = bytes;
    uint64_t hash = prof_hash_word(seed, length);
    uint64_t word;

    for (; length >= sizeof(word); length -= sizeof(word), next += sizeof(word)) {
        memcpy(&word, next, sizeof(word));
        hash = prof_hash_word(hash, word);
    }
    for (word = 0; length > 0; length--) {
        word = word << 8 | next[length - 1];
    }
    return prof_hash_word(prof_hash_word(hash, word), 0);
}

#endif
