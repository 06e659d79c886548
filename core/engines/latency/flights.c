#include "engines/latency/flights.h"

#include "base/clock.h"
#include "base/memory.h"

#define PARTS_PER_ROW 4

typedef struct prof_flight_part {
    int64_t ns;
    prof_ref stack;
    uint32_t samples;
    uint32_t next;
} part;

bool prof_flights_init(prof_flights *flights, unsigned bits)
{
    flights->bits = bits;
    flights->capacity = 1U << bits;
    flights->chains = prof_alloc(flights->capacity, sizeof(*flights->chains));
    flights->rows = prof_alloc(1 + flights->capacity, sizeof(*flights->rows));
    flights->parts = prof_alloc(1 + (size_t)flights->capacity * PARTS_PER_ROW, sizeof(part));
    return flights->chains != NULL && flights->rows != NULL && flights->parts != NULL;
}

void prof_flights_free(prof_flights *flights)
{
    prof_free(flights->chains);
    prof_free(flights->rows);
    prof_free(flights->parts);
}

/* Returns the link that holds the row of `id`, or else the one that ends its chain. */
static uint32_t *link_to(prof_flights *flights, const void *id)
{
    uint32_t *link = &flights->chains[prof_hash_index((uintptr_t)id, flights->bits)];

    while (*link != 0 && flights->rows[*link].id != id) {
        link = &flights->rows[*link].next;
    }
    return link;
}

prof_flight *prof_flights_find(prof_flights *flights, const void *id)
{
    uint32_t index = *link_to(flights, id);

    return index != 0 ? &flights->rows[index] : NULL;
}

prof_flight *prof_flights_add(prof_flights *flights, const void *id)
{
    if (flights->count == flights->capacity || id == NULL) {
        return NULL;
    }
    uint32_t index = flights->free_row != 0 ? flights->free_row : ++flights->used;
    prof_flight *flight = &flights->rows[index];

    flights->free_row = flight->next;
    flights->count++;
    *flight = (prof_flight){.id = id, .ready_ns = PROF_NEVER};
    *link_to(flights, id) = index;
    return flight;
}

void prof_flights_remove(prof_flights *flights, prof_flight *flight)
{
    for (uint32_t index = flight->first_part, next; index != 0; index = next) {
        next = flights->parts[index].next;
        flights->parts[index].next = flights->free_part;
        flights->free_part = index;
    }
    *link_to(flights, flight->id) = flight->next;
    flight->id = NULL;
    atomic_store_explicit(&flight->awaited, 0, memory_order_relaxed);
    flight->next = flights->free_row;
    flights->free_row = (uint32_t)(flight - flights->rows);
    flights->count--;
    flights->busy_parts -= flight->part_count;
}

static part *find_part(prof_flights *flights, const prof_flight *flight, prof_ref stack)
{
    uint32_t index = flight->first_part;

    while (index != 0 && flights->parts[index].stack != stack) {
        index = flights->parts[index].next;
    }
    return index != 0 ? &flights->parts[index] : NULL;
}

static part *add_part(prof_flights *flights, prof_flight *flight, prof_ref stack)
{
    uint32_t index = flights->free_part != 0 ? flights->free_part : ++flights->used_parts;
    part *added = &flights->parts[index];

    flights->free_part = added->next;
    *added = (part){.stack = stack, .next = flight->first_part};
    flight->first_part = index;
    flight->part_count++;
    flights->busy_parts++;
    return added;
}

void prof_flights_charge(prof_flights *flights, prof_flight *flight, prof_ref stack, int64_t ns,
                         uint32_t samples)
{
    if (ns <= 0 && samples == 0) {
        return;
    }
    part *found = find_part(flights, flight, stack);

    /* Each row can always have one more part, for what is lost. */
    bool has_room = flight->part_count < PROF_MAX_PARTS - 1 &&
                    flights->busy_parts < flights->capacity * (PARTS_PER_ROW - 1);
    if (found == NULL && !has_room) {
        stack = 0;
        found = find_part(flights, flight, stack);
    }
    found = found != NULL ? found : add_part(flights, flight, stack);
    found->ns += ns > 0 ? ns : 0;
    found->samples += samples;
}

void prof_flights_set_only_part(prof_flights *flights, const prof_flight *flight, int64_t ns)
{
    flights->parts[flight->first_part].ns = ns;
}

size_t prof_flights_parts(const prof_flights *flights, const prof_flight *flight, int64_t total_ns,
                          prof_request_part parts[PROF_MAX_PARTS], uint32_t samples[PROF_MAX_PARTS])
{
    size_t count = 0;
    int64_t sum = 0;

    for (uint32_t index = flight->first_part; index != 0; index = flights->parts[index].next) {
        parts[count] = (prof_request_part){flights->parts[index].stack, flights->parts[index].ns};
        samples[count++] = flights->parts[index].samples;
        sum += flights->parts[index].ns;
    }
    for (size_t i = 0; i < count && sum > 0; i++) {
        parts[i].ns = (int64_t)((double)parts[i].ns / (double)sum * (double)total_ns);
    }
    return sum > 0 ? count : 0;
}
