/*
 * Carries news of requests to the one thread that tracks them. Any thread may add to it, also in a
 * signal handler, and none ever waits.
 */
#ifndef PROF_ENGINES_LATENCY_QUEUE_H
#define PROF_ENGINES_LATENCY_QUEUE_H

#include "profiler.h"
#include "store/layout.h"

typedef struct {
    prof_request_info request; /* of a sample, only its id */
    int64_t at_ns;
    union {
        struct {
            int64_t ns; /* of the thread's time that it stands for */
            prof_ref stack;
        } sample;
        struct {
            int64_t arrived_ns; /* or PROF_NEVER */
            int status;
        } end;
    };
    bool is_end;
} prof_request_news;

typedef struct {
    _Atomic bool is_filled;
    bool has_tags;
    prof_request_news news;
} prof_news_cell;

typedef struct {
    _Atomic uint32_t added;
    _Atomic uint32_t taken;
    uint32_t size; /* a power of two */
    prof_news_cell *cells;
    prof_tags *tags; /* one for each cell; NULL if none are sent */
} prof_news_queue;

/* Adds `news` to `queue`, with `tags` unless they are NULL. False if that is full. */
static inline bool prof_news_add(prof_news_queue *queue, const prof_request_news *news,
                                 const prof_tags *tags)
{
    uint32_t place;

    do {
        uint32_t taken = queue->taken;

        place = queue->added;
        if (place - taken >= queue->size) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&queue->added, &place, place + 1));

    place &= queue->size - 1;
    if (tags != NULL) {
        queue->tags[place] = *tags;
    }
    queue->cells[place].has_tags = tags != NULL;
    queue->cells[place].news = *news;
    queue->cells[place].is_filled = true;
    return true;
}

/* Moves the oldest of `queue` to `news` and `tags`. False if there is none, or not yet whole. */
static inline bool prof_news_take(prof_news_queue *queue, prof_request_news *news, prof_tags *tags)
{
    prof_news_cell *cell = &queue->cells[queue->taken & (queue->size - 1)];

    if (!cell->is_filled) {
        return false;
    }
    *news = cell->news;
    tags->count = 0;
    if (cell->has_tags) {
        *tags = queue->tags[cell - queue->cells];
    }
    cell->is_filled = false;
    queue->taken++;
    return true;
}

#endif
