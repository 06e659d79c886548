/*
 * The worker's one table of threads. A thread is added when it first serves a request, or when a
 * session finds it in /proc, and keeps its index until it has ended.
 */
#ifndef PROF_CONTEXT_THREADS_H
#define PROF_CONTEXT_THREADS_H

#include <sys/types.h>

#include "profiler.h"
#include "store/layout.h"

#define PROF_MAX_THREADS 4096

/* Following threads. Signal-safe; only for a session's callbacks, which run one at a time. */

/* A thread that a session follows has an entry below this, which can index the session's arrays. */
#define PROF_THREAD_ENTRIES ((size_t)PROF_MAX_THREADS * PROF_SESSIONS)

struct prof_session;
typedef void prof_thread_visitor(struct prof_session *session, size_t entry, pid_t thread);

typedef struct {
    prof_thread_visitor *join;
    prof_thread_visitor *leave; /* the thread has ended, or the session no longer follows */
    bool includes_own;          /* the profiler's threads too */
} prof_thread_follower;

/*
 * Makes `session`, whose index is `index`, follow every thread, and catches up with those that came
 * and went. Call it again for that. False if threads cannot be listed, or do not all fit.
 */
bool prof_threads_follow(struct prof_session *session, unsigned index,
                         const prof_thread_follower *follower);

/* Calls `visit` for each thread that the session at `index` follows. */
void prof_threads_each(unsigned index, prof_thread_visitor *visit);

/* Makes the session at `index` leave all of its threads. */
void prof_threads_unfollow(unsigned index);

/* Adds the calling thread, and has every session follow it. */
void prof_threads_add_own(void);

/* The calling thread's entry for session 0; session N has the Nth after it. False if it has none.
 */
bool prof_threads_own_entry(size_t *entry);

/* Whether the thread has entered the profiler's signal handler, or has unblocked its signal. */
bool prof_thread_takes_signals(size_t entry);
void prof_thread_took_signal(void);

/* Watching threads that serve requests. Any thread may call these; only one of them blocks. */

typedef struct {
    pid_t id;
    uintptr_t stack_top; /* 0 if unknown */
    prof_work work;
    int64_t attached_ns; /* when it took up the request, if stalls are watched for */
} prof_serving_thread;

/* Every thread's index is below this. */
size_t prof_threads_span(void);

/* Reads the thread at `index`; false unless it is serving. Exact only if it stands still. */
bool prof_serving_read(size_t index, prof_serving_thread *thread);

/* Tells whether some thread serves `request`. Signal-safe. */
bool prof_serving_has(const void *request);

/*
 * Lets a sampler rest while nothing is served: take a ticket, make sure a little later that no
 * thread serves, then await. That returns the time of the first prof_request_attach or
 * prof_serving_rouse since the ticket was taken, or of a later one.
 */
uint32_t prof_serving_ticket(void);
int64_t prof_serving_await(uint32_t ticket);
void prof_serving_rouse(void);

/* Whether some thread found no room in the table. */
bool prof_threads_overflowed(void);

#endif
