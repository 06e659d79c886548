/* The stats that the kernel keeps without perf events: the process's, and each thread's. */
#include "stats/collect.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"

/* The kernel keeps these two for each thread only, and forgets them when it ends. */
typedef struct {
    int64_t wait_ns;
    int64_t migrations;
} thread_stats;

static thread_stats last_read[PROF_THREAD_ENTRIES];

/* "CPU WAIT SLICES", which are all zero if the kernel does not keep them. */
static int64_t read_wait(pid_t thread)
{
    char text[96];
    char *rest;

    if (!prof_proc_read(0, thread, "schedstat", text, sizeof(text))) {
        return PROF_UNKNOWN;
    }
    const char *second = strchr(text, ' ');
    int64_t wait_ns = second != NULL ? strtoll(second, &rest, 10) : PROF_UNKNOWN;
    return wait_ns >= 0 && strtoll(rest, NULL, 10) > 0 ? wait_ns : PROF_UNKNOWN;
}

static int64_t read_migrations(pid_t thread)
{
    char text[768];
    const char *line = prof_proc_read(0, thread, "sched", text, sizeof(text))
                           ? strstr(text, "\nse.nr_migrations ")
                           : NULL;
    const char *colon = line != NULL ? strchr(line, ':') : NULL;

    return colon != NULL && strchr(colon, '\n') != NULL ? strtoll(colon + 1, NULL, 10)
                                                        : PROF_UNKNOWN;
}

static void advance(int64_t *sum, int64_t *last, int64_t now)
{
    if (now != PROF_UNKNOWN && *last != PROF_UNKNOWN && now >= *last) {
        *sum = (*sum != PROF_UNKNOWN ? *sum : 0) + now - *last;
    }
    *last = now != PROF_UNKNOWN ? now : *last;
}

static void start_thread(prof_session *session, size_t entry, pid_t thread)
{
    (void)session;
    last_read[entry] = (thread_stats){read_wait(thread), read_migrations(thread)};
}

void prof_usage_read_thread(prof_session *session, size_t entry, pid_t thread)
{
    prof_stats_state *state = session->state;
    int64_t wait_ns = read_wait(thread);

    /* It wakes every worker and then queues behind them, which is no sign of starvation. */
    if (thread == session->settings.waiting_thread) {
        last_read[entry].wait_ns = wait_ns;
    }
    advance(&state->stats[PROF_STAT_RUNQUEUE_WAIT_NS], &last_read[entry].wait_ns, wait_ns);
    advance(&state->stats[PROF_STAT_MIGRATIONS], &last_read[entry].migrations,
            read_migrations(thread));
}

static void read_process(int64_t *stats)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    stats[PROF_STAT_ELAPSED_NS] = prof_now();
    stats[PROF_STAT_CPU_NS] = prof_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    stats[PROF_STAT_VOLUNTARY_SWITCHES] = usage.ru_nvcsw;
    stats[PROF_STAT_INVOLUNTARY_SWITCHES] = usage.ru_nivcsw;
    stats[PROF_STAT_PAGE_FAULTS] = usage.ru_minflt + usage.ru_majflt;
}

/* All that a thread born during the capture has done belongs to the capture. */
void prof_usage_add_thread(size_t entry)
{
    last_read[entry] = (thread_stats){0};
}

void prof_usage_start(prof_session *session)
{
    prof_stats_state *state = session->state;

    state->stats[PROF_STAT_RUNQUEUE_WAIT_NS] = PROF_UNKNOWN; /* until some thread's can be read */
    state->stats[PROF_STAT_MIGRATIONS] = PROF_UNKNOWN;
    prof_threads_each(session->index, start_thread);
    read_process(state->at_start);
}

void prof_usage_read_process(prof_stats_state *state)
{
    read_process(state->stats);
    for (prof_stat stat = 0; stat < PROF_COUNT_OF(state->at_start); stat++) {
        state->stats[stat] -= state->at_start[stat];
    }
}
