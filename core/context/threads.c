/*
 * A thread keeps its state in its own storage, where changing it costs least, and the table points
 * there. A reader counts itself in before it loads the pointer. A thread that exits clears the
 * pointer, and then waits for the readers to leave.
 */
#include "context/threads.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "base/thread.h"
#include "context/labels.h"
#include "store/workers.h"
#include "unwind/stack.h"

#define OWN_NAME "profiler"

/* How often a thread yields to another that is adding one, before it gives up for now. */
#define PATIENCE 100

typedef struct {
    _Atomic pid_t id;
    _Atomic bool is_exiting; /* only a thread that has served says so */
    _Atomic bool has_ended;  /* then the row is free, once no session has seen it */
    _Atomic bool takes_signals;
    _Atomic uint32_t seen; /* a bit for each session that has joined it or passed it over */
    uint32_t joined;
    _Atomic unsigned readers;
    prof_thread_state *_Atomic state;
    uintptr_t stack_top;
} row;

_Static_assert(PROF_SESSIONS <= 32, "each session has a bit");

static row rows[PROF_MAX_THREADS];
static _Atomic size_t span;
static atomic_flag is_adding = ATOMIC_FLAG_INIT;
static _Atomic bool overflowed;
static PROF_THREAD_LOCAL row *own_row;

static struct {
    struct prof_session *session;
    const prof_thread_follower *follower; /* NULL unless it follows */
} sessions[PROF_SESSIONS];

bool prof_stalls_are_watched;
_Atomic bool prof_serving_is_awaited;
static _Atomic uint32_t rousings; /* also a futex */
static _Atomic int64_t roused_ns;

static pthread_key_t exit_key;
static bool has_exit_key;

static row *find(pid_t id)
{
    for (row *each = rows, *end = rows + span; each < end; each++) {
        if (each->id == id && !each->has_ended) {
            return each;
        }
    }
    return NULL;
}

static bool has_ended(row *thread)
{
    if (!thread->has_ended && prof_clock_read(prof_thread_tick_clock(thread->id)) < 0) {
        thread->has_ended = true;
    }
    return thread->has_ended;
}

static row *take_free_row(pid_t id)
{
    row *each = rows;

    while (each < rows + span &&
           !(each->seen == 0 && (each->is_exiting ? has_ended(each) : each->has_ended))) {
        each++;
    }
    if (each == rows + PROF_MAX_THREADS) {
        overflowed = true;
        return NULL;
    }
    each->takes_signals = each->is_exiting = false;
    each->id = id;
    each->has_ended = false;
    span += each == rows + span;
    return each;
}

static row *add(pid_t id)
{
    row *found = find(id);

    for (int i = 0; i < PATIENCE && found == NULL; i++) {
        if (!atomic_flag_test_and_set(&is_adding)) {
            found = find(id);
            found = found != NULL ? found : take_free_row(id);
            atomic_flag_clear(&is_adding);
            break;
        }
        syscall(SYS_sched_yield);
    }
    return found;
}

static size_t entry_of(const row *thread, unsigned index)
{
    return (size_t)(thread - rows) * PROF_SESSIONS + index;
}

static bool is_profilers(pid_t id)
{
    char name[sizeof(OWN_NAME)];

    return id != prof_self.pid && prof_proc_read(0, id, "comm", name, sizeof(name)) &&
           strcmp(name, OWN_NAME) == 0;
}

static void join(row *thread, unsigned index)
{
    const prof_thread_follower *follower = sessions[index].follower;

    if (follower != NULL && (atomic_fetch_or(&thread->seen, 1U << index) & 1U << index) == 0 &&
        (follower->includes_own || !is_profilers(thread->id))) {
        thread->joined |= 1U << index;
        follower->join(sessions[index].session, entry_of(thread, index), thread->id);
    }
}

static void leave(row *thread, unsigned index)
{
    if ((thread->joined & 1U << index) != 0) {
        thread->joined &= ~(1U << index);
        sessions[index].follower->leave(sessions[index].session, entry_of(thread, index),
                                        thread->id);
    }
    thread->seen &= ~(1U << index);
}

static void add_listed(void *has_all, pid_t id)
{
    *(bool *)has_all &= add(id) != NULL;
}

bool prof_threads_follow(struct prof_session *session, unsigned index,
                         const prof_thread_follower *follower)
{
    bool has_all = add(prof_self.pid) != NULL; /* known without /proc */

    sessions[index].session = session;
    sessions[index].follower = follower;
    has_all = prof_proc_each_thread(add_listed, &has_all) && has_all;

    for (row *each = rows, *end = rows + span; each < end; each++) {
        if (has_ended(each)) {
            leave(each, index);
        } else {
            join(each, index);
        }
    }
    return has_all;
}

void prof_threads_each(unsigned index, prof_thread_visitor *visit)
{
    for (row *each = rows, *end = rows + span; each < end; each++) {
        if ((each->joined & 1U << index) != 0) {
            visit(sessions[index].session, entry_of(each, index), each->id);
        }
    }
}

void prof_threads_unfollow(unsigned index)
{
    for (row *each = rows, *end = rows + span; each < end; each++) {
        leave(each, index);
    }
    sessions[index].follower = NULL;
}

void prof_threads_add_own(void)
{
    own_row = add(prof_thread_id());
    prof_thread_took_signal();
    for (unsigned i = 0; i < PROF_SESSIONS && own_row != NULL; i++) {
        join(own_row, i);
    }
}

bool prof_threads_own_entry(size_t *entry)
{
    if (own_row == NULL) {
        own_row = find(prof_thread_id());
    }
    *entry = own_row != NULL ? entry_of(own_row, 0) : 0;
    return own_row != NULL;
}

bool prof_thread_takes_signals(size_t entry)
{
    return rows[entry / PROF_SESSIONS].takes_signals;
}

void prof_thread_took_signal(void)
{
    size_t entry;

    if (prof_threads_own_entry(&entry)) {
        atomic_store_explicit(&own_row->takes_signals, true, memory_order_relaxed);
    }
}

static void on_thread_exit(void *data)
{
    row *own = data;

    own->state = NULL;
    /* The child of a fork has no readers, whatever it inherited. */
    while (own->readers != 0 && prof_is_worker()) {
        sched_yield();
    }
    own->is_exiting = true;
}

static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
}

PROF_SELDOM static void publish_own_state(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    row *own = prof_is_worker() ? add(prof_thread_id()) : NULL;

    prof_own_thread.is_published = own != NULL || overflowed || !prof_is_worker();
    if (own == NULL) {
        return;
    }
    prof_stack stack = prof_stack_above((uintptr_t)__builtin_frame_address(0));
    own->stack_top = stack.address + stack.size;
    pthread_once(&once, create_exit_key);
    if (has_exit_key && pthread_setspecific(exit_key, own) == 0) {
        own->state = &prof_own_thread;
    } else {
        overflowed = true;
    }
}

uint32_t prof_serving_ticket(void)
{
    uint32_t ticket = rousings;

    prof_serving_is_awaited = true;
    return ticket;
}

int64_t prof_serving_await(uint32_t ticket)
{
    while (rousings == ticket) {
        syscall(SYS_futex, &rousings, FUTEX_WAIT_PRIVATE, ticket, NULL, NULL, 0);
    }
    return roused_ns;
}

void prof_serving_rouse(void)
{
    prof_serving_is_awaited = false;
    roused_ns = prof_now();
    rousings++;
    syscall(SYS_futex, &rousings, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void prof_serving_announce(void)
{
    if (!prof_own_thread.is_published) {
        publish_own_state();
    }
    if (prof_serving_is_awaited) {
        prof_serving_rouse();
    }
}

void prof_serving_note_time(void)
{
    atomic_store_explicit(&prof_own_thread.attached_ns, prof_now(), memory_order_relaxed);
}

size_t prof_threads_span(void)
{
    return span;
}

bool prof_serving_read(size_t index, prof_serving_thread *thread)
{
    row *listed = &rows[index];

    listed->readers++;
    const prof_thread_state *state = listed->state;
    bool is_serving = state != NULL && state->request != NULL;
    if (is_serving) {
        *thread = (prof_serving_thread){listed->id, listed->stack_top, prof_work_of(state),
                                        state->attached_ns};
    }
    listed->readers--;
    return is_serving;
}

bool prof_serving_has(const void *request)
{
    prof_serving_thread thread;

    for (size_t i = 0; i < prof_threads_span(); i++) {
        if (prof_serving_read(i, &thread) && thread.work.request == request) {
            return true;
        }
    }
    return false;
}

/* Every thread has the module's variables at the same distances from each other. */
int32_t prof_thread_peek(size_t index, const void *variable, void *out, size_t size)
{
    if (index >= span) {
        return -1;
    }
    row *listed = &rows[index];

    listed->readers++;
    uintptr_t state = (uintptr_t)listed->state;
    uintptr_t address = state + ((uintptr_t)variable - (uintptr_t)&prof_own_thread);
    pid_t id = state != 0 ? listed->id : 0;

    if (id != 0) {
        prof_copy_unchecked(address, out, size);
        atomic_thread_fence(memory_order_acquire);
    }
    for (size_t at = 0; at < size && id != 0; at += sizeof(uint64_t)) {
        uint64_t again;

        prof_copy_unchecked(address + at, &again, sizeof(again));
        id = memcmp(&again, (const char *)out + at, sizeof(again)) == 0 ? id : 0;
    }
    listed->readers--;
    return id;
}

bool prof_threads_overflowed(void)
{
    return overflowed;
}
