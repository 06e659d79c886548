#include "engines/heap/builtin/live.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define SLOTS 16
#define ALL_SLOTS UINT16_MAX
#define ITEM_WORDS (offsetof(prof_live_item, sample) / sizeof(uint64_t))

/* States, tickets and the free list's head have a generation in their high bits. */
#define GENERATION (UINT64_C(1) << 34)

/* The rest of a state. */
#define SAMPLE_BITS UINT64_C(0xffffffff)
#define WAIT_SHIFT 32
#define WAIT_BITS (UINT64_C(3) << WAIT_SHIFT)

typedef struct {
    _Atomic uint64_t state; /* an odd generation is live */
    _Atomic uint64_t item[ITEM_WORDS];
    uint16_t bucket;
    uint16_t slot;
    _Atomic uint16_t next_free;
} entry;

/* Laid out so that a table with few items touches few pages. */
typedef struct {
    prof_live_index index;
    _Atomic uint16_t slots[SLOTS][PROF_LIVE_BUCKETS];
    _Atomic bool is_ours;
    _Atomic uint32_t used;
    _Atomic uint64_t first_free;
    _Alignas(64) entry entries[1 + PROF_LIVE_CAPACITY]; /* index 0 is none */
} live_table;

prof_live_index *prof_live;
static live_table *table;

static uint64_t generation_of(uint64_t word)
{
    return word & -GENERATION;
}

static void disown(void)
{
    table->is_ours = false;
}

bool prof_live_open(void)
{
    if (table != NULL) {
        return true;
    }
    void *memory = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        return false;
    }
    madvise(memory, sizeof(*table), MADV_NOHUGEPAGE);
    table = memory;
    table->is_ours = true;
    prof_live = &table->index;

    /* The kernel's way also covers a raw clone, and fork handlers that run before ours. */
    if (madvise(memory, sizeof(*table), MADV_WIPEONFORK) != 0) {
        pthread_atfork(NULL, NULL, disown);
    }
    return true;
}

bool prof_live_is_ours(void)
{
    return atomic_load_explicit(&table->is_ours, memory_order_relaxed);
}

static uint16_t take_entry(void)
{
    uint64_t first = table->first_free;
    while ((uint16_t)first != 0) {
        uint64_t next =
            generation_of(first) + GENERATION + table->entries[(uint16_t)first].next_free;
        if (atomic_compare_exchange_weak(&table->first_free, &first, next)) {
            return (uint16_t)first;
        }
    }
    uint32_t used = table->used;
    while (used < PROF_LIVE_CAPACITY) {
        if (atomic_compare_exchange_weak(&table->used, &used, used + 1)) {
            return (uint16_t)(used + 1);
        }
    }
    return 0;
}

static void give_back(uint16_t index)
{
    uint64_t first = table->first_free;
    do {
        atomic_store_explicit(&table->entries[index].next_free, (uint16_t)first,
                              memory_order_relaxed);
    } while (!atomic_compare_exchange_weak(&table->first_free, &first,
                                           generation_of(first) + GENERATION + index));
}

static bool take_slot(entry *added)
{
    _Atomic uint16_t *mask = &table->index.masks[added->bucket];

    for (uint16_t taken = *mask; taken != ALL_SLOTS;) {
        added->slot = (uint16_t)__builtin_ctz(~(unsigned)taken);
        if (atomic_compare_exchange_weak(mask, &taken, (uint16_t)(taken | 1U << added->slot))) {
            table->index.in_group[added->bucket / PROF_LIVE_GROUP]++;
            return true;
        }
    }
    return false;
}

prof_live_ticket prof_live_add(uintptr_t key, const prof_live_item *item)
{
    uint16_t index = take_entry();
    if (index == 0) {
        return 0;
    }
    entry *added = &table->entries[index];
    added->bucket = (uint16_t)prof_live_bucket(key);
    if (!take_slot(added)) {
        give_back(index);
        return 0;
    }
    uint64_t words[ITEM_WORDS];
    memcpy(words, item, sizeof(words));
    for (size_t i = 0; i < ITEM_WORDS; i++) {
        atomic_store_explicit(&added->item[i], words[i], memory_order_release);
    }
    uint64_t generation = generation_of(added->state) + GENERATION;
    atomic_store_explicit(&table->slots[added->slot][added->bucket], index, memory_order_release);
    atomic_store_explicit(&added->state,
                          generation | (uint64_t)item->wait << WAIT_SHIFT | item->sample,
                          memory_order_release);
    return generation | index;
}

static void read_state(uint64_t state, prof_live_item *item)
{
    item->sample = (prof_ref)state;
    item->wait = (uint8_t)((state & WAIT_BITS) >> WAIT_SHIFT);
}

/* Replaces `bits` of the state unless the ticket is stale, and reads the old state into `last`. */
static bool change(prof_live_ticket ticket, uint64_t bits, uint64_t wanted, prof_live_item *last)
{
    _Atomic uint64_t *state = &table->entries[(uint16_t)ticket].state;

    for (uint64_t seen = *state; ticket != 0 && generation_of(seen) == generation_of(ticket);) {
        if (atomic_compare_exchange_weak(state, &seen, (seen & ~bits) | wanted)) {
            read_state(seen, last);
            return true;
        }
    }
    return false;
}

bool prof_live_remove(prof_live_ticket ticket, prof_live_item *last)
{
    const entry *removed = &table->entries[(uint16_t)ticket];

    if (!change(ticket, UINT64_MAX, generation_of(ticket) + GENERATION, last)) {
        return false;
    }
    table->index.in_group[removed->bucket / PROF_LIVE_GROUP]--;
    atomic_fetch_and(&table->index.masks[removed->bucket], (uint16_t) ~(1U << removed->slot));
    give_back((uint16_t)ticket);
    return true;
}

bool prof_live_set_wait(prof_live_ticket ticket, uint8_t wait, prof_live_item *last)
{
    return change(ticket, WAIT_BITS, (uint64_t)wait << WAIT_SHIFT, last);
}

bool prof_live_move(prof_live_ticket ticket, prof_ref sample)
{
    prof_live_item last;

    return change(ticket, SAMPLE_BITS, sample, &last) && last.wait == 0;
}

static void visit_entry(uint16_t index, prof_live_visitor *visit, void *context)
{
    const entry *found = &table->entries[index];
    uint64_t state = found->state;
    uint64_t words[ITEM_WORDS];
    prof_live_item item;

    for (size_t i = 0; i < ITEM_WORDS; i++) {
        words[i] = atomic_load_explicit(&found->item[i], memory_order_acquire);
    }
    if ((state & GENERATION) != 0 && generation_of(found->state) == generation_of(state)) {
        memcpy(&item, words, sizeof(words));
        read_state(state, &item);
        visit(context, generation_of(state) | index, &item);
    }
}

void prof_live_each_near(uintptr_t key, prof_live_visitor *visit, void *context)
{
    size_t bucket = prof_live_bucket(key);

    for (unsigned left = table->index.masks[bucket]; left != 0; left &= left - 1) {
        visit_entry(table->slots[__builtin_ctz(left)][bucket], visit, context);
    }
}

void prof_live_each(prof_live_visitor *visit, void *context)
{
    for (uint32_t index = 1; index <= table->used; index++) {
        visit_entry((uint16_t)index, visit, context);
    }
}
