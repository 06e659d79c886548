/*
 * How long preempted threads wait, from the kernel's switch records. Each thread has a ring, whose
 * mapping keeps its event alive, so no descriptor stays open.
 */
#include "stats/collect.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "engines/perf/support.h"
#include "stats/histogram.h"

#define KIB ((size_t)1024)

/* Rings are locked kernel memory. A switch out and back takes 32 bytes. */
#define MOST_PER_THREAD (512 * KIB)
#define MOST_PER_WORKER (2048 * KIB)
#define MOST_PER_SERVER (32768 * KIB)

#ifndef PERF_RECORD_MISC_SWITCH_OUT_PREEMPT
#define PERF_RECORD_MISC_SWITCH_OUT_PREEMPT (1 << 14)
#endif

typedef struct {
    struct perf_event_mmap_page *page; /* NULL if there is no ring; the records follow it */
    size_t size;                       /* of the records: a power of two */
    uint64_t preempted_at;             /* 0 unless the thread is waiting */
    bool has_dropped;                  /* it was full, and no later record has come */
} ring;

static ring rings[PROF_THREAD_ENTRIES];

static size_t page_size(void)
{
    return (size_t)getpagesize();
}

/* Returns 0 or a refusal. Where locked memory is short, it settles for less than `size`. */
static int open_ring(ring *opened, pid_t thread, size_t size)
{
    struct perf_event_attr attributes = prof_perf_attributes(PROF_PERF_DUMMY);

    attributes.context_switch = 1;
    attributes.sample_id_all = 1;
    attributes.sample_type = PERF_SAMPLE_TIME;
    attributes.use_clockid = 1;
    attributes.clockid = CLOCK_MONOTONIC;
    int descriptor = prof_perf_open(&attributes, thread);
    if (descriptor < 0) {
        return -descriptor;
    }
    for (; size >= page_size() && opened->page == NULL; size /= 2) {
        void *base =
            mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        *opened = (ring){.page = base != MAP_FAILED ? base : NULL, .size = size};
    }
    prof_perf_close(descriptor);
    return opened->page != NULL ? 0 : PROF_PERF_NO_LOCKED_MEMORY;
}

/* Records are whole words, so none of these straddles the ring's end. */
static void read_word(const ring *from, uint64_t position, void *word)
{
    memcpy(word, (char *)from->page + page_size() + (position & (from->size - 1)),
           sizeof(uint64_t));
}

static void read_record(prof_session *session, ring *from, uint64_t position,
                        struct perf_event_header header)
{
    prof_stats_state *state = session->state;
    uint64_t value;

    if (header.type == PERF_RECORD_LOST) {
        read_word(from, position + 2 * sizeof(value), &value);
        state->stats[PROF_STAT_LOST_RECORDS] += (int64_t)value;
        from->preempted_at = 0;
    } else if (header.type == PERF_RECORD_SWITCH) {
        read_word(from, position + sizeof(value), &value);
        if (!(header.misc & PERF_RECORD_MISC_SWITCH_OUT) && from->preempted_at != 0) {
            prof_histogram_record(session->capture, PROF_STATS_PREEMPTIONS, 0,
                                  (int64_t)(value - from->preempted_at));
        }
        from->preempted_at = header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? value : 0;
    }
}

static void drain(prof_session *session, ring *from)
{
    uint64_t head = __atomic_load_n(&from->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t tail = from->page->data_tail;
    struct perf_event_header header;

    if (head != tail) {
        from->has_dropped = head - tail + 2 * sizeof(uint64_t) >= from->size;
    }
    for (; tail < head && head - tail <= from->size; tail += header.size) {
        read_word(from, tail, &header);
        if (header.size == 0 || header.size % sizeof(uint64_t) != 0) {
            break;
        }
        read_record(session, from, tail, header);
    }
    __atomic_store_n(&from->page->data_tail, head, __ATOMIC_RELEASE);
}

void prof_switches_open(prof_session *session, size_t entry, pid_t thread)
{
    prof_stats_state *state = session->state;

    if (state->ring_size == 0) {
        return;
    }
    int refusal = open_ring(&rings[entry], thread, state->ring_size);
    if (refusal == 0) {
        state->stats[PROF_STAT_WATCHED_THREADS]++;
    } else if (refusal != ESRCH) {
        state->stats[PROF_STAT_UNWATCHED_THREADS]++;
        state->stats[PROF_STAT_WATCH_REFUSAL] = refusal;
    }
}

void prof_switches_drain(prof_session *session, size_t entry, pid_t thread)
{
    (void)thread;
    if (rings[entry].page != NULL) {
        drain(session, &rings[entry]);
    }
}

void prof_switches_close(prof_session *session, size_t entry, pid_t thread)
{
    prof_stats_state *state = session->state;
    ring *own = &rings[entry];

    (void)thread;
    if (own->page != NULL) {
        /* The kernel says how many it dropped only with the next record that fits. */
        drain(session, own);
        state->stats[PROF_STAT_LOST_RECORDS] += own->has_dropped;
        munmap(own->page, page_size() + own->size);
        own->page = NULL;
    }
}

static void count_thread(void *context, pid_t thread)
{
    (void)thread;
    ++*(size_t *)context;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* An equal share for each thread, so that the first do not take it all. */
size_t prof_switches_ring_size(const prof_capture *capture)
{
    size_t workers = capture->participants;
    size_t budget = smaller(MOST_PER_WORKER, MOST_PER_SERVER / (workers > 0 ? workers : 1));
    size_t threads = 0;
    size_t size = page_size();
    struct rlimit locked;

    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0) {
        budget = smaller(budget, locked.rlim_cur);
    }
    prof_proc_each_thread(count_thread, &threads);
    while (size < MOST_PER_THREAD && 2 * size * (threads > 0 ? threads : 1) <= budget) {
        size *= 2;
    }
    return size;
}
