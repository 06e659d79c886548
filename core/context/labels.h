/* The samplers' side of the labels that adapters set through profiler.h. */
#ifndef PROF_CONTEXT_LABELS_H
#define PROF_CONTEXT_LABELS_H

#include "profiler.h"
#include "store/layout.h"
#include "unwind/frame.h"

/* A sample that is already recorded, and moves if a request claims its connection. */
typedef struct prof_waiting_sample {
    prof_handle capture;
    prof_ref sample;
    int64_t count;
    int64_t value;

    /* Moves it in place of prof_record_relabel, unless NULL. `token` is its own. */
    void (*move)(prof_capture *capture, const struct prof_waiting_sample *sample, prof_label label);
    uint64_t token;
} prof_waiting_sample;

/* prof_label_current for any thread. It can mix two moments unless that thread stands still. */
prof_label prof_label_read(const prof_label_cell *cell, uint64_t *connection);

/* The calling thread's label. If it is provisional, `*connection` is what it awaits; else 0. */
prof_label prof_label_current(uint64_t *connection);

/* There is room for a few per connection: older ones keep their provisional label. */
void prof_label_keep_waiting(uint64_t connection, const prof_waiting_sample *sample);

/* The same, but it shares the place of an earlier part of the same sample. */
void prof_label_keep_waiting_longer(uint64_t connection, const prof_waiting_sample *sample);

/* Lets the calling thread's stack show that it is a listener: see prof_label_listener. */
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
