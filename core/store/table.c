#include "store/table.h"

#include <string.h>

#include "base/hash.h"

#define WORD 8
#define CHUNK_WORDS (PROF_CHUNK_SIZE / WORD)
#define ROOT_BITS 9
#define ROOTS (1U << ROOT_BITS)
#define ROOT_WORDS (ROOTS * sizeof(prof_ref) / WORD)
#define MAX_LEVELS (64 - ROOT_BITS)
#define RESERVE_ATTEMPTS 64
#define BATCH 8 /* divides ROOTS */

typedef _Atomic prof_ref link;

typedef struct {
    uint32_t hash;
    uint16_t key_size;
    uint8_t kind;
    uint8_t value_count;
} description;

typedef struct {
    link children[2];
    description is;
    prof_counter values[]; /* then the key */
} node;

static size_t node_words(description is)
{
    return sizeof(node) / WORD + is.value_count + (is.key_size + WORD - 1U) / WORD;
}

static void *words_at(prof_ref ref, size_t count)
{
    bool inside = ref + count <= (size_t)prof_region.chunk_count * CHUNK_WORDS;
    return ref != 0 && inside ? prof_region.chunks + (size_t)ref * WORD : NULL;
}

static node *node_at(prof_ref ref)
{
    return words_at(ref, sizeof(node) / WORD);
}

static char *key_of(node *record, description is)
{
    return (char *)&record->values[is.value_count];
}

void prof_table_place(prof_table *table, uint32_t chunk, uint16_t owner, uint32_t chunk_quota)
{
    table->roots = chunk * CHUNK_WORDS + 1; /* no ref is ever 0 */
    table->next_free = table->roots + ROOT_WORDS;
    table->chunks = 1;
    table->chunk_quota = chunk_quota;
    table->owner = owner;
}

bool prof_table_create(prof_table *table, uint16_t owner, uint32_t chunk_quota)
{
    uint32_t chunk = prof_chunk_take(owner);
    if (chunk == PROF_NO_CHUNK) {
        return false;
    }
    memset(prof_region.chunks + (size_t)chunk * PROF_CHUNK_SIZE, 0, (1 + ROOT_WORDS) * WORD);
    prof_table_place(table, chunk, owner, chunk_quota);
    return true;
}

/* Moves on to a new chunk, unless another writer is quicker. False if the table cannot grow. */
static bool grow(prof_table *table, prof_ref full, uint32_t limit)
{
    uint32_t chunk = table->chunks < limit ? prof_chunk_take(table->owner) : PROF_NO_CHUNK;
    if (chunk == PROF_NO_CHUNK) {
        return table->next_free != full;
    }
    if (atomic_compare_exchange_strong(&table->next_free, &full, chunk * CHUNK_WORDS + 1)) {
        atomic_fetch_add(&table->chunks, 1);
    } else {
        prof_chunk_release(chunk);
    }
    return true;
}

static prof_ref reserve(prof_table *table, size_t words, bool is_essential)
{
    uint32_t limit = table->chunk_quota + (is_essential ? 1 + table->chunk_quota / 16 : 0);

    for (int attempt = 0; attempt < RESERVE_ATTEMPTS && table->chunks <= limit; attempt++) {
        prof_ref start = table->next_free;
        size_t used = start % CHUNK_WORDS;
        if (used == 0 || used + words > CHUNK_WORDS) {
            if (!grow(table, start, limit)) {
                break;
            }
        } else if (atomic_compare_exchange_strong(&table->next_free, &start, start + words)) {
            return start;
        }
    }
    return 0;
}

static prof_ref prepare(prof_table *table, const prof_record_spec *spec, description is)
{
    prof_ref ref = reserve(table, node_words(is), spec->is_essential);
    node *record = words_at(ref, node_words(is));
    if (record == NULL) {
        return 0;
    }
    memset(record, 0, sizeof(node) + (size_t)is.value_count * WORD);
    record->is = is;
    memcpy(key_of(record, is), spec->key, is.key_size);
    return ref;
}

static bool matches(prof_ref ref, node *record, description is, const void *key)
{
    return memcmp(&record->is, &is, sizeof(is)) == 0 && words_at(ref, node_words(is)) != NULL &&
           memcmp(key_of(record, is), key, is.key_size) == 0;
}

/* Finds the record; if it is missing, adds it to `writable` unless that is NULL. */
static prof_ref search(const prof_table *table, const prof_record_spec *spec, prof_table *writable)
{
    link *roots = words_at(table->roots, ROOT_WORDS);
    if (roots == NULL || spec->key_size > PROF_MAX_KEY) {
        return 0;
    }
    uint64_t path = prof_hash_bytes(spec->kind, spec->key, spec->key_size);
    description is = {(uint32_t)(path >> 32), (uint16_t)spec->key_size, (uint8_t)spec->kind,
                      (uint8_t)spec->value_count};
    link *next = &roots[path % ROOTS];
    prof_ref prepared = 0;

    path >>= ROOT_BITS;
    for (int level = 0; level < MAX_LEVELS; level++, path >>= 1) {
        prof_ref ref = atomic_load_explicit(next, memory_order_acquire);
        if (ref == 0 && writable != NULL) {
            prepared = prepared != 0 ? prepared : prepare(writable, spec, is);
            if (prepared == 0 || atomic_compare_exchange_strong(next, &ref, prepared)) {
                return prepared;
            }
        }
        node *record = node_at(ref);
        if (record == NULL) {
            break;
        }
        if (matches(ref, record, is, spec->key)) {
            return ref;
        }
        next = &record->children[path & 1];
    }
    return 0;
}

prof_ref prof_table_put(prof_table *table, const prof_record_spec *spec)
{
    return search(table, spec, table);
}

prof_ref prof_table_find(const prof_table *table, const prof_record_spec *spec)
{
    return search(table, spec, NULL);
}

prof_counter *prof_record_counters(prof_ref ref)
{
    /* The region ends in spare bytes, so even the last record has room for every counter. */
    node *record = node_at(ref);
    return record != NULL ? record->values : NULL;
}

bool prof_record_read(prof_ref ref, prof_record_kind kind, prof_record *record)
{
    node *source = node_at(ref);
    if (source == NULL) {
        return false;
    }
    description is = *(volatile description *)&source->is;
    if (is.kind != kind || is.key_size > PROF_MAX_KEY || is.value_count > PROF_MAX_VALUES ||
        words_at(ref, node_words(is)) == NULL) {
        return false;
    }
    record->ref = ref;
    record->kind = kind;
    record->key_size = is.key_size;
    record->value_count = is.value_count;
    memcpy(record->key, key_of(source, is), is.key_size);
    record->key[is.key_size] = '\0';
    for (size_t i = 0; i < PROF_MAX_VALUES; i++) {
        record->values[i] = i < is.value_count ? source->values[i] : 0;
    }
    return (uint32_t)(prof_hash_bytes(kind, record->key, is.key_size) >> 32) == is.hash;
}

/* Records yet to be visited, shallowest first. It holds at most two batches for each level. */
typedef struct {
    prof_ref refs[2 * BATCH * MAX_LEVELS];
    size_t count;
} agenda;

static bool postpone(agenda *pending, prof_ref ref)
{
    if (ref == 0) {
        return true;
    }
    if (pending->count == sizeof(pending->refs) / sizeof(ref)) {
        return false;
    }
    __builtin_prefetch(node_at(ref));
    pending->refs[pending->count++] = ref;
    return true;
}

/* Takes records a batch at a time: each is a cache miss, and those of a batch overlap. */
bool prof_table_each(const prof_table *table, prof_record_kind kind,
                     bool (*visit)(void *context, const prof_record *record), void *context)
{
    link *roots = words_at(table->roots, ROOT_WORDS);
    size_t visits_left = (size_t)prof_region.chunk_count * PROF_CHUNK_SIZE / sizeof(node);
    agenda pending = {.count = 0};
    prof_ref batch[BATCH];
    prof_record record;

    for (size_t root = 0; roots != NULL && (root < ROOTS || pending.count > 0);) {
        for (size_t room = pending.count == 0 ? BATCH : 0; room > 0; room--) {
            postpone(&pending, roots[root++]);
        }
        size_t taken = pending.count < BATCH ? pending.count : BATCH;
        pending.count -= taken;
        memcpy(batch, pending.refs + pending.count, taken * sizeof(*batch));

        for (size_t i = 0; i < taken; i++) {
            node *found = node_at(batch[i]);
            if (found == NULL || visits_left-- == 0 || !postpone(&pending, found->children[0]) ||
                !postpone(&pending, found->children[1])) {
                return false;
            }
            if (found->is.kind == kind &&
                !(prof_record_read(batch[i], kind, &record) && visit(context, &record))) {
                return false;
            }
        }
    }
    return roots != NULL;
}
