#include "engines/heap/builtin/accounting.h"

#include "capture/captures.h"
#include "capture/record.h"
#include "context/labels.h"
#include "engines/heap/builtin/pending.h"
#include "engines/heap/builtin/poisson.h"
#include "unwind/unwind.h"

/* The most that lie between a hook's caller and the unwinder, even without inlining. */
#define OWN_FRAMES 10

#define TABLE_FULL                                                                                 \
    "A worker had more live samples than it can follow, and left some out: the live heap is "      \
    "larger than shown. Ask for a longer interval."

static struct {
    _Atomic prof_handle handle; /* 0 if closed */
    _Atomic int64_t interval;
    _Atomic int64_t samples;
    _Atomic bool is_heap;
} accounts[PROF_SESSIONS];

/* The last heap since start that overflowed the table: its snapshots have to say so. */
static _Atomic prof_handle overflowed;

static void set_rate(void)
{
    double fastest = 0;

    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        double rate = accounts[i].handle != 0 ? 1 / (double)accounts[i].interval : 0;
        fastest = rate > fastest ? rate : fastest;
    }
    prof_poisson_rate = fastest;
}

void prof_accounting_open(const prof_session *session)
{
    accounts[session->index].interval = session->settings.period;
    accounts[session->index].samples = 0;
    accounts[session->index].is_heap = session->settings.event == PROF_EVENT_HEAP;
    accounts[session->index].handle = session->handle;
    set_rate();
}

int64_t prof_accounting_samples(const prof_session *session)
{
    return accounts[session->index].samples;
}

void prof_accounting_set_interval(const prof_session *session, int64_t interval)
{
    accounts[session->index].interval = interval;
    set_rate();
}

/* Also drops what a slow thread added to an earlier capture after that had closed. */
static void drop_if_closed(void *context, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_ref sample;

    (void)context;
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (accounts[i].handle == item->capture) {
            return;
        }
    }
    prof_live_remove(ticket, &sample);
}

void prof_accounting_close(const prof_session *session)
{
    accounts[session->index].handle = 0;
    set_rate();
    prof_live_each(drop_if_closed, NULL);
}

bool prof_accounting_is_empty(void)
{
    return prof_poisson_rate == 0;
}

static void copy_if_continuous(void *capture, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_frame frames[PROF_MAX_DEPTH];
    prof_observation seen;

    (void)ticket;
    if (item->capture != accounts[PROF_ACTIVE_HEAP].handle) {
        return;
    }
    if (!prof_record_recall(item->sample, frames, &seen)) {
        frames[0] = PROF_FRAME_LOST;
        seen = (prof_observation){.frames = frames, .depth = 1};
    }
    seen.thread = item->thread;
    seen.count = item->count;
    seen.value = item->value;
    prof_record_sample(capture, &seen);
}

void prof_accounting_snapshot(prof_capture *capture)
{
    prof_handle continuous = accounts[PROF_ACTIVE_HEAP].handle;

    if (continuous != 0) {
        prof_live_each(copy_if_continuous, capture);
        if (overflowed == continuous) {
            prof_record_note(capture, TABLE_FULL);
        }
    }
}

/* A capture ends at its deadline, however late this worker notices. */
static prof_capture *pin_running(prof_handle handle)
{
    prof_capture *capture = prof_live_is_ours() ? prof_capture_pin(handle) : NULL;

    if (capture != NULL && !prof_capture_is_running(capture)) {
        prof_capture_unpin(capture);
        return NULL;
    }
    return capture;
}

void prof_accounting_credit(const prof_live_item *item)
{
    prof_capture *capture = pin_running(item->capture);

    if (capture != NULL) {
        prof_record_free(capture, item->sample, item->count, item->value);
        prof_capture_unpin(capture);
    }
}

prof_live_ticket prof_accounting_follow(uintptr_t key, const prof_live_item *item)
{
    prof_live_ticket ticket = prof_live_add(key, item);
    prof_capture *capture = ticket == 0 ? pin_running(item->capture) : NULL;

    if (capture != NULL) {
        prof_record_free(capture, item->sample, item->count, item->value);
        prof_record_note(capture, TABLE_FULL);
        if (prof_capture_is_continuous_heap(capture)) {
            overflowed = item->capture;
        }
        prof_capture_unpin(capture);
    }
    return ticket;
}

static void release_if_at(void *address, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_live_item removed = *item;

    if (item->address == (uintptr_t)address && item->length == 0 &&
        prof_live_remove(ticket, &removed.sample)) {
        prof_accounting_credit(&removed);
    }
}

void prof_accounting_release_block(uintptr_t address)
{
    prof_live_each_near(address, release_if_at, (void *)address);
}

static void charge(unsigned session, prof_capture *capture, prof_handle handle,
                   const prof_allocation *allocation, prof_observation *seen)
{
    bool is_heap = accounts[session].is_heap;
    uint64_t connection;

    seen->label = prof_label_current(&connection);
    seen->thread = prof_thread_id();
    prof_live_item item = {
        .address = allocation->address,
        .length = allocation->is_mapping ? allocation->size : 0,
        .capture = handle,
        .count = seen->count,
        .value = seen->value,
        .thread = seen->thread,
        .sample =
            is_heap ? prof_record_allocation(capture, seen) : prof_record_sample(capture, seen),
    };
    prof_live_ticket ticket = is_heap ? prof_accounting_follow(allocation->key, &item) : 0;

    if (connection != 0 && item.sample != 0) {
        prof_pending_add(session, connection, &item, ticket);
    }
}

/* The stack from the hook's caller upwards. */
static void find_stack(uintptr_t caller, prof_frame frames[PROF_MAX_DEPTH], prof_observation *seen)
{
    prof_frame leaf = prof_unwind_locate(caller - 1);
    size_t depth = prof_unwind_here(0, frames);

    for (size_t own = 0; own < depth && own <= OWN_FRAMES; own++) {
        if (frames[own] == leaf) {
            *seen = (prof_observation){.frames = frames + own, .depth = depth - own};
            return;
        }
    }
    frames[0] = leaf;
    frames[1] = PROF_FRAME_UNWIND_STOPPED;
    *seen = (prof_observation){.frames = frames, .depth = 2};
}

void prof_accounting_charge(const prof_allocation *allocation)
{
    prof_frame frames[PROF_MAX_DEPTH];
    prof_observation seen = {0};

    for (unsigned i = 0; i < PROF_SESSIONS; i++) {
        prof_handle handle = accounts[i].handle;
        int64_t count;
        int64_t value;

        if (handle == 0 ||
            !prof_poisson_weigh(allocation->size, accounts[i].interval, &count, &value)) {
            continue;
        }
        prof_capture *capture = pin_running(handle);
        if (capture == NULL) {
            continue;
        }
        if (seen.depth == 0) {
            find_stack(allocation->caller, frames, &seen);
        }
        accounts[i].samples++;
        seen.count = count;
        seen.value = value;
        charge(i, capture, handle, allocation, &seen);
        prof_capture_unpin(capture);
    }
}
