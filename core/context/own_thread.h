/*
 * The calls of profiler.h that run several times for each request, where a call would cost more
 * than their work. Only profiler.h includes this file. Signal-safe.
 */
#ifndef PROF_CONTEXT_OWN_THREAD_H
#define PROF_CONTEXT_OWN_THREAD_H

#include <stdatomic.h>

#include "base/thread.h"

/* Only its thread writes it. A nonzero connection overrides the label. */
typedef struct {
    _Atomic prof_label label;
    _Atomic uint64_t connection;
} prof_label_cell;

typedef struct {
    prof_label_cell label;
    const void *_Atomic work; /* NULL while it waits for some */
    uintptr_t stack_top;
    pid_t id; /* 0 until it has tried to join the list of context/serving.h */
} prof_thread_state;

extern PROF_INTERNAL PROF_THREAD_LOCAL prof_thread_state prof_own_thread;
extern PROF_INTERNAL _Atomic bool prof_serving_is_awaited;

/* What the functions below seldom have to do. */
prof_label prof_label_of_new_names(prof_name *server, prof_name *location);
void prof_serving_announce(void);

static inline prof_label prof_label_of(prof_name *server, prof_name *location)
{
    uint32_t server_id = __atomic_load_n(&server->id, __ATOMIC_RELAXED);
    uint32_t location_id = location != NULL ? __atomic_load_n(&location->id, __ATOMIC_RELAXED) : 0;

    if (__builtin_expect(server_id == 0 || location_id == 0, 0)) {
        return prof_label_of_new_names(server, location);
    }
    return (prof_label)server_id << 32 | location_id;
}

static inline void prof_label_set(prof_label label)
{
    atomic_store_explicit(&prof_own_thread.label.label, label, memory_order_release);
    atomic_store_explicit(&prof_own_thread.label.connection, 0, memory_order_release);
}

static inline void prof_label_await(uint64_t connection)
{
    atomic_store_explicit(&prof_own_thread.label.connection, connection, memory_order_release);
}

static inline void prof_serving_begin(const void *work)
{
    atomic_store_explicit(&prof_own_thread.work, work, memory_order_release);
    if (__builtin_expect(prof_own_thread.id == 0 ||
                             atomic_load_explicit(&prof_serving_is_awaited, memory_order_relaxed),
                         0)) {
        prof_serving_announce();
    }
}

static inline bool prof_serving_end(const void *work)
{
    const void *current = atomic_load_explicit(&prof_own_thread.work, memory_order_relaxed);

    if (current != work && current != NULL && work != NULL) {
        return false;
    }
    atomic_store_explicit(&prof_own_thread.work, NULL, memory_order_release);
    return true;
}

#endif
