/* The samplers' side of the labels that adapters set through profiler.h. Signal-safe. */
#ifndef PROF_CONTEXT_LABELS_H
#define PROF_CONTEXT_LABELS_H

#include "profiler.h"
#include "unwind/frame.h"

/*
 * Reads whose work a thread has said that it does. Pending work has the connection's last label.
 * For another thread, the result can mix two moments unless that thread stands still.
 */
prof_work prof_work_of(const prof_thread_state *thread);

#define PROF_LAST_LABEL_BITS 12

typedef struct {
    _Atomic prof_label label;
    _Atomic uint64_t check; /* connection ^ label, which exposes a torn pair */
} prof_last_label;

extern PROF_INTERNAL prof_last_label prof_last_labels[1 << PROF_LAST_LABEL_BITS];

/* Notes `label` as that of the last request on `connection`. */
static inline void prof_label_remember(uint64_t connection, prof_label label)
{
    prof_last_label *last = &prof_last_labels[prof_hash_index(connection, PROF_LAST_LABEL_BITS)];

    atomic_store_explicit(&last->label, label, memory_order_release);
    atomic_store_explicit(&last->check, connection ^ label, memory_order_release);
}

/* Returns the label of the last request on `connection`, or 0. */
prof_label prof_label_last_on(uint64_t connection);

/* Marks the calling thread as a listener if `frames` show that it is: see prof_label_listener. */
void prof_label_recognize_listener(const prof_frame *frames, size_t depth);

static inline uint32_t prof_label_server(prof_label label)
{
    return (uint32_t)(label >> 32);
}

static inline uint32_t prof_label_location(prof_label label)
{
    return (uint32_t)label;
}

#endif
