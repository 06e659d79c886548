#include "engines/heap/builtin/accounting.h"

#include "capture/captures.h"
#include "capture/record.h"
#include "sampling/trace.h"

#define TABLE_FULL                                                                                 \
    "A worker had more live samples than it can follow, and left some out: the live heap is "      \
    "larger than shown. Ask for a longer interval."

static struct {
    _Atomic prof_handle handle; /* 0 if closed */
    _Atomic int64_t interval;
    _Atomic int64_t taken; /* as in prof_sample_counts */
    _Atomic int64_t freed;
    _Atomic int64_t bytes;
    _Atomic int64_t burst_end; /* the value of `taken` that lengthens the interval, or 0 */
    _Atomic int64_t churn_end; /* the same for `freed` */
    _Atomic bool is_heap;
} accounts[PROF_SESSIONS];

/* The last heap since start that overflowed the table: its snapshots have to say so. */
static _Atomic prof_handle overflowed;

static double fastest_rate(void)
{
    double fastest = 0;

    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        double rate = accounts[i].handle != 0 ? 1 / (double)accounts[i].interval : 0;
        fastest = rate > fastest ? rate : fastest;
    }
    return fastest;
}

/* Any thread may end a burst, so each writer checks that the rate it stored is still right. */
static void set_rate(void)
{
    double rate;

    do {
        prof_poisson_rate = rate = fastest_rate();
    } while (rate != fastest_rate());
}

void prof_accounting_open(const prof_session *session)
{
    accounts[session->index].interval = session->settings.period;
    accounts[session->index].taken = 0;
    accounts[session->index].freed = 0;
    accounts[session->index].bytes = 0;
    accounts[session->index].burst_end = 0;
    accounts[session->index].churn_end = 0;
    accounts[session->index].is_heap = session->settings.event == PROF_EVENT_HEAP;
    accounts[session->index].handle = session->handle;
    set_rate();
}

prof_sample_counts prof_accounting_counts(const prof_session *session)
{
    unsigned index = session->index;

    return (prof_sample_counts){accounts[index].taken, accounts[index].freed,
                                accounts[index].bytes};
}

void prof_accounting_set_interval(const prof_session *session, int64_t interval)
{
    accounts[session->index].interval = interval;
    accounts[session->index].burst_end = accounts[session->index].taken + PROF_INTERVAL_BURST;
    accounts[session->index].churn_end = accounts[session->index].freed + PROF_INTERVAL_CHURN;
    set_rate();
}

/* True for one caller, once the account at `index` has had a churn of freed samples. */
static bool ends_churn(unsigned index)
{
    int64_t end = accounts[index].churn_end;
    int64_t freed = accounts[index].freed;

    return end != 0 && freed >= end &&
           atomic_compare_exchange_strong(&accounts[index].churn_end, &end,
                                          freed + PROF_INTERVAL_CHURN);
}

/* Counts a sample of the account at `index`. True if its interval grows: then call set_rate. */
static bool count_sample(unsigned index, prof_capture *capture)
{
    int64_t interval = accounts[index].interval;
    bool ends_burst = ++accounts[index].taken == accounts[index].burst_end;

    accounts[index].bytes += interval;
    if (!ends_burst && !ends_churn(index)) {
        return false;
    }
    interval *= PROF_INTERVAL_CHURN_FACTOR;
    if (ends_burst || interval > PROF_INTERVAL_LONGEST) {
        interval = PROF_INTERVAL_LONGEST;
    }
    accounts[index].interval = interval;
    if (capture->settings.period < interval) {
        prof_capture_report_period(capture, interval);
        prof_record_note(capture, PROF_INTERVAL_NOTE);
    }
    return true;
}

static void count_freed(prof_handle handle)
{
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (accounts[i].handle == handle) {
            accounts[i].freed++;
        }
    }
}

/* Also drops what a slow thread added to an earlier capture after that had closed. */
static void drop_if_closed(void *context, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_live_item removed;

    (void)context;
    for (size_t i = 0; i < PROF_SESSIONS; i++) {
        if (accounts[i].handle == item->capture) {
            return;
        }
    }
    prof_live_remove(ticket, &removed);
}

void prof_accounting_close(const prof_session *session)
{
    accounts[session->index].handle = 0;
    set_rate();
    prof_live_each(drop_if_closed, NULL);
}

static void copy_if_continuous(void *capture, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_frame frames[PROF_MAX_DEPTH];
    prof_tags tags;
    prof_observation seen;

    (void)ticket;
    if (item->capture != accounts[PROF_ACTIVE_HEAP].handle || item->wait != 0) {
        return;
    }
    if (!prof_record_recall(item->sample, frames, &tags, &seen)) {
        frames[0] = PROF_FRAME_LOST;
        seen = (prof_observation){.frames = frames, .depth = 1};
    }
    prof_record_adopt(capture, frames, seen.depth);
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
    return prof_live_is_ours() ? prof_capture_pin_running(handle) : NULL;
}

void prof_accounting_credit(const prof_live_item *item)
{
    prof_capture *capture = item->wait == 0 ? pin_running(item->capture) : NULL;

    if (capture != NULL) {
        prof_record_free(capture, item->sample, item->count, item->value);
        prof_capture_unpin(capture);
        count_freed(item->capture);
    }
}

prof_live_ticket prof_accounting_follow(uintptr_t key, const prof_live_item *item)
{
    prof_live_ticket ticket = prof_live_add(key, item);
    prof_capture *capture = ticket == 0 ? pin_running(item->capture) : NULL;

    if (capture != NULL) {
        prof_accounting_credit(item);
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
        prof_live_remove(ticket, &removed)) {
        prof_accounting_credit(&removed);
    }
}

void prof_accounting_release_block(uintptr_t address)
{
    prof_live_each_near(address, release_if_at, (void *)address);
}

/*
 * A free that came first was credited to the old record, and moves along; a later one finds the
 * new record in the live table. Amounts since start never fall, so they stay where they are.
 */
static void move_allocation(prof_capture *capture, const prof_pending_sample *pending,
                            prof_ref moved)
{
    bool stays = prof_capture_is_continuous_heap(capture);
    int64_t count = stays ? 0 : pending->count;
    int64_t value = stays ? 0 : pending->value;

    prof_record_move(pending->sample, moved, count, value);
    if (moved != pending->sample && !prof_live_move(pending->token, moved)) {
        prof_record_free(capture, moved, count, value);
        prof_record_free(capture, pending->sample, -count, -value);
    }
}

typedef struct {
    const prof_allocation *allocation;
    prof_trace trace; /* last, since it may have room for only one frame */
} traced_allocation;

static void follow(const prof_trace *trace, prof_pending_sample *recorded)
{
    uintptr_t traced = (uintptr_t)trace - offsetof(traced_allocation, trace);
    const prof_allocation *allocation = ((const traced_allocation *)traced)->allocation;
    prof_live_item item = {
        .address = allocation->address,
        .length = allocation->is_mapping ? allocation->size : 0,
        .capture = recorded->capture,
        .count = recorded->count,
        .value = recorded->value,
        .thread = trace->thread,
        .heap = allocation->heap,
        .birth = allocation->birth,
        .sample = recorded->sample,
        .wait = allocation->wait,
    };

    recorded->move = move_allocation;
    recorded->token = prof_accounting_follow(allocation->key, &item);
}

static void take_trace(prof_trace *trace, prof_capture *capture, const prof_allocation *allocation,
                       bool walks)
{
    prof_trace_source source = {.return_address = walks ? allocation->caller : 0};

    prof_trace_take(trace, walks ? capture : NULL, &source);
    if (allocation->marker != 0) {
        trace->frames[0] = allocation->marker;
        trace->depth = 1;
        trace->work = (prof_work){0};
    }
}

void prof_accounting_charge(const prof_allocation *allocation)
{
    /* On a stack that may be nearly full, such as a fiber's, the trace is one marker. */
    bool walks = prof_trace_has_room();
    bool is_lengthened = false;
    traced_allocation *traced = __builtin_alloca(
        walks ? sizeof(*traced) : offsetof(traced_allocation, trace.frames) + sizeof(prof_frame));

    traced->allocation = allocation;
    traced->trace.depth = 0;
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
        if (traced->trace.depth == 0 || traced->trace.is_for_one_capture) {
            take_trace(&traced->trace, capture, allocation, walks);
        }
        is_lengthened |= count_sample(i, capture);
        traced->trace.follow = accounts[i].is_heap ? follow : NULL;
        prof_ref sample = prof_trace_record(capture, &traced->trace, count, value);
        if (accounts[i].is_heap && allocation->wait != 0) {
            prof_record_free(capture, sample, count, value);
        }
        prof_capture_unpin(capture);
    }
    /* Only now, since every account weighs this allocation by the rate that chose it. */
    if (is_lengthened) {
        set_rate();
    }
}
