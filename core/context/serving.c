/*
 * A thread keeps its state in its own storage, where changing it costs least, and the list points
 * there. A reader counts itself in before it loads the pointer. A thread that exits clears the
 * pointer, and then waits for the readers to leave.
 */
#include "context/serving.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "context/labels.h"
#include "store/workers.h"
#include "unwind/stack.h"

typedef struct {
    prof_thread_state *_Atomic state;
    _Atomic unsigned readers;
} entry;

static entry entries[PROF_MAX_SERVING_THREADS];
static _Atomic size_t span;
static _Atomic bool is_incomplete;

_Atomic bool prof_serving_is_awaited;
static _Atomic uint32_t rousings; /* also a futex */
static _Atomic int64_t roused_ns;

static pthread_key_t exit_key;
static bool has_exit_key;

static void leave(void *data)
{
    entry *mine = data;

    mine->state = NULL;
    /* The child of a fork has no readers, whatever it inherited. */
    while (mine->readers != 0 && prof_self.slot != NULL) {
        sched_yield();
    }
}

static void create_exit_key(void)
{
    has_exit_key = pthread_key_create(&exit_key, leave) == 0;
}

static entry *take_entry(void)
{
    for (size_t i = 0; i < PROF_MAX_SERVING_THREADS; i++) {
        prof_thread_state *nobody = NULL;

        if (entries[i].state == NULL &&
            atomic_compare_exchange_strong(&entries[i].state, &nobody, &prof_own_thread)) {
            size_t seen = span;
            while (seen <= i && !atomic_compare_exchange_weak(&span, &seen, i + 1)) {
            }
            return &entries[i];
        }
    }
    return NULL;
}

PROF_SELDOM static void join(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    prof_own_thread.id = prof_thread_id();
    if (prof_self.slot == NULL) {
        return;
    }
    prof_stack stack = prof_stack_above((uintptr_t)__builtin_frame_address(0));
    prof_own_thread.stack_top = stack.address + stack.size;
    pthread_once(&once, create_exit_key);

    entry *mine = has_exit_key ? take_entry() : NULL;
    if (mine == NULL) {
        is_incomplete = true;
    } else if (pthread_setspecific(exit_key, mine) != 0) {
        is_incomplete = true;
        leave(mine);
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
    if (prof_own_thread.id == 0) {
        join();
    }
    if (prof_serving_is_awaited) {
        prof_serving_rouse();
    }
}

size_t prof_serving_span(void)
{
    return span;
}

bool prof_serving_read(size_t index, prof_serving_thread *thread)
{
    entry *listed = &entries[index];

    listed->readers++;
    const prof_thread_state *state = listed->state;
    bool is_serving = state != NULL && state->work != NULL;
    if (is_serving) {
        thread->id = state->id;
        thread->stack_top = state->stack_top;
        thread->work = prof_work_read(&state->label);
    }
    listed->readers--;
    return is_serving;
}

bool prof_serving_is_incomplete(void)
{
    return is_incomplete;
}
