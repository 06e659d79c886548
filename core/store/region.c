#include "store/region.h"

#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/table.h"

#define MAGIC UINT64_C(0x72656c69666f7270)
#define MAX_WORKERS 32768
#define SPARE_BYTES (PROF_MAX_VALUES * sizeof(prof_counter)) /* see prof_record_counters */

/* From linux/futex.h, which musl's toolchains lack. */
#define FUTEX_WAIT_BITSET 9
#define FUTEX_WAKE_BITSET 10

#define NAMES_PART 8 /* of the region */
#define WAITING_FOR_A_SLOT 16
#define MOST_INCIDENTS 256
#define CHUNKS_AN_INCIDENT 8

/* Percent of the chunks that captures may take. */
enum {
    ONE_CAPTURE_SHARE = 50,
    CONTINUOUS_HEAP_SHARE = 20,
    SEGMENTS_SHARE = 15,
    FREE_SHARE = 15,

    /* Segments borrow what the others leave unused. */
    SEGMENTS_LIMIT = 60,
};

_Static_assert(ONE_CAPTURE_SHARE + CONTINUOUS_HEAP_SHARE + SEGMENTS_SHARE + FREE_SHARE == 100,
               "the shares are the whole");

prof_region_map prof_region;

static prof_budget share_out(uint32_t all_chunks)
{
    uint32_t dictionary = 5 + all_chunks / 32;
    uint32_t chunks = all_chunks - dictionary;

    return (prof_budget){
        .dictionary = dictionary,
        .captures = chunks,
        .segments_reserve = chunks * SEGMENTS_SHARE / 100,
        .kept_free = chunks * FREE_SHARE / 100,
        .one_capture = chunks * ONE_CAPTURE_SHARE / 100,
        .continuous_heap = chunks * CONTINUOUS_HEAP_SHARE / 100,
        .one_segment = chunks * SEGMENTS_SHARE / 100 / 3,
        .segments = chunks * SEGMENTS_LIMIT / 100,
        .one_incident = 1 + chunks * FREE_SHARE / 100 / 8,
        .incidents = chunks * FREE_SHARE / 100 / 2,
    };
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static prof_region_map measure(char *base, size_t size)
{
    size_t most_chunks = size / PROF_CHUNK_SIZE;
    size_t worker_capacity = most_chunks < MAX_WORKERS ? most_chunks : MAX_WORKERS;
    size_t captures = round_up(sizeof(prof_region_header), 64);
    size_t workers = round_up(captures + PROF_CAPTURE_SLOTS * sizeof(prof_capture), 64);
    size_t waiting = workers + worker_capacity * sizeof(prof_worker_slot);
    size_t waiting_capacity = WAITING_FOR_A_SLOT * worker_capacity;
    size_t owners = waiting + waiting_capacity * sizeof(int32_t);
    size_t incidents = round_up(owners + most_chunks * sizeof(uint16_t), 64);
    size_t incident_capacity = most_chunks / CHUNKS_AN_INCIDENT < MOST_INCIDENTS
                                   ? most_chunks / CHUNKS_AN_INCIDENT
                                   : MOST_INCIDENTS;
    size_t names = round_up(incidents + incident_capacity * sizeof(prof_incident_cell), 64);
    size_t chunks = round_up(names + size / NAMES_PART, PROF_CHUNK_SIZE);
    uint32_t chunk_count = (uint32_t)((size - chunks - SPARE_BYTES) / PROF_CHUNK_SIZE);

    return (prof_region_map){
        .header = (void *)base,
        .captures = (void *)(base + captures),
        .workers = (void *)(base + workers),
        .chunk_owners = (void *)(base + owners),
        .waiting = (void *)(base + waiting),
        .incidents = (void *)(base + incidents),
        .incident_capacity = (uint32_t)incident_capacity,
        .names = (void *)(base + names),
        .chunks = base + chunks,
        .name_capacity = (uint32_t)((chunks - names) / sizeof(prof_name_cell)),
        .waiting_capacity = (uint32_t)waiting_capacity,
        .worker_capacity = (uint32_t)worker_capacity,
        .chunk_count = chunk_count,
        .budget = share_out(chunk_count),
        .size = size,
    };
}

void prof_region_format(void *base, size_t size, uint64_t first_id)
{
    prof_region_map map = measure(base, size);

    map.header->magic = MAGIC;
    map.header->first_id = first_id;
    map.header->next_id = first_id;

    /* The dictionary starts in the last chunk, which is still zero, as empty roots are. */
    uint32_t last = map.chunk_count - 1;
    map.chunk_owners[last] = PROF_DICTIONARY_OWNER;
    prof_table_place(&map.header->dictionary, last, PROF_DICTIONARY_OWNER, map.budget.dictionary);
}

void prof_region_attach(void *base, size_t size, int wake_fd)
{
    prof_region = measure(base, size);
    prof_region.wake_fd = wake_fd;
}

bool prof_region_is_intact(void)
{
    return prof_region.header != NULL && prof_region.header->magic == MAGIC;
}

static void wake(uint32_t waiters)
{
    syscall(SYS_futex, &prof_region.header->version, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL,
            waiters);
}

static uint32_t own_waiter_bit(void)
{
    return 1U << (getpid() % 32);
}

void prof_region_announce(void)
{
    static const uint64_t one = 1;

    atomic_fetch_add(&prof_region.header->version, 1);
    if (prof_region.wake_fd < 0 || write(prof_region.wake_fd, &one, sizeof(one)) < 0) {
        wake(UINT32_MAX);
    }
}

void prof_region_wait(uint32_t seen, int64_t until_ns)
{
    struct timespec until = prof_timespec(until_ns);

    syscall(SYS_futex, &prof_region.header->version, FUTEX_WAIT_BITSET, seen,
            until_ns == PROF_NEVER ? NULL : &until, NULL, own_waiter_bit());
}

void prof_region_nudge(void)
{
    wake(own_waiter_bit());
}

bool prof_region_take_turn(_Atomic int64_t *until_ns, int64_t period_ns)
{
    int64_t taken = *until_ns;
    int64_t now = prof_now();

    return (taken <= now || taken > now + period_ns) &&
           atomic_compare_exchange_strong(until_ns, &taken, now + period_ns);
}

static bool try_chunk(uint32_t chunk, uint16_t owner)
{
    _Atomic uint16_t *cell = &prof_region.chunk_owners[chunk];
    uint16_t nobody = 0;

    return atomic_load_explicit(cell, memory_order_relaxed) == 0 &&
           atomic_compare_exchange_strong(cell, &nobody, owner);
}

static uint32_t take_between(uint32_t first, uint32_t end, uint16_t owner)
{
    for (uint32_t chunk = first; chunk < end; chunk++) {
        if (try_chunk(chunk, owner)) {
            return chunk;
        }
    }
    return PROF_NO_CHUNK;
}

/* The lowest free chunk of each part is taken, so that few pages are ever touched. */
uint32_t prof_chunk_take(uint16_t owner)
{
    uint32_t end = prof_region.budget.captures;
    uint32_t reserve = end - prof_region.budget.segments_reserve;

    if (owner == PROF_DICTIONARY_OWNER) {
        return take_between(end, prof_region.chunk_count, owner);
    }
    uint32_t chunk =
        owner >= PROF_FIRST_SEGMENT_OWNER ? take_between(reserve, end, owner) : PROF_NO_CHUNK;
    return chunk != PROF_NO_CHUNK ? chunk : take_between(0, reserve, owner);
}

void prof_chunk_release(uint32_t chunk)
{
    atomic_store(&prof_region.chunk_owners[chunk], 0);
}

static uint16_t owner_of(uint32_t chunk)
{
    return atomic_load_explicit(&prof_region.chunk_owners[chunk], memory_order_relaxed);
}

void prof_chunk_release_all(uint16_t owner)
{
    for (uint32_t chunk = 0; chunk < prof_region.chunk_count; chunk++) {
        if (owner_of(chunk) == owner) {
            prof_chunk_release(chunk);
        }
    }
}

uint32_t prof_chunks_in_use(void)
{
    uint32_t used = 0;
    for (uint32_t chunk = 0; chunk < prof_region.chunk_count; chunk++) {
        used += owner_of(chunk) != 0;
    }
    return used;
}

size_t prof_region_bytes_in_use(void)
{
    return (size_t)prof_chunks_in_use() * PROF_CHUNK_SIZE +
           prof_region.header->name_cells_used * sizeof(prof_name_cell);
}
