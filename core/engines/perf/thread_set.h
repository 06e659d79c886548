/*
 * The server's threads that each session follows; the profiler's own are left out. A thread gets an
 * entry, whose number indexes its owner's arrays. Signal-safe; for an engine's callbacks only.
 */
#ifndef PROF_ENGINES_PERF_THREAD_SET_H
#define PROF_ENGINES_PERF_THREAD_SET_H

#include <sys/types.h>

#include "sampling/engine.h"

#define PROF_THREAD_ENTRIES 4096

typedef struct {
    struct {
        pid_t thread; /* 0 if the entry is free */
        uint8_t session;
        bool is_followed;
    } at[PROF_THREAD_ENTRIES];
    _Atomic size_t used;
} prof_thread_entries;

typedef void prof_thread_entry_visitor(prof_session *session, size_t entry, pid_t thread);

typedef struct {
    prof_thread_entries *entries;
    prof_thread_entry_visitor *join;
    prof_thread_entry_visitor *leave; /* the thread has ended, or the thread set is cleared */
} prof_thread_set;

/* Catches up with threads that came and went. False if it cannot list them, or add them all. */
bool prof_thread_set_update(const prof_thread_set *thread_set, prof_session *session);

/* False if no entry is free. A thread that has one keeps it. */
bool prof_thread_set_add(const prof_thread_set *thread_set, prof_session *session, pid_t thread);

void prof_thread_set_each(const prof_thread_set *thread_set, prof_session *session,
                          prof_thread_entry_visitor *visit);
void prof_thread_set_clear(const prof_thread_set *thread_set, prof_session *session);

#endif
