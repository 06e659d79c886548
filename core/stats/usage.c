#include "stats/usage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/proc.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "engines/perf/thread_set.h"
#include "stats/names.h"
#include "store/workers.h"

#define UNKNOWN (-1)

/* The kernel keeps these two for each thread only, and forgets them when it ends. */
typedef struct {
    int64_t wait_ns;
    int64_t migrations;
} thread_account;

typedef struct {
    bool is_starting;
    bool is_stopping;
    int64_t before[PROF_USAGE_END];
    thread_account sum; /* since the start; UNKNOWN until some thread's can be read */
} session_account;

static prof_thread_entries entries;
static thread_account last_read[PROF_THREAD_ENTRIES];
static session_account accounts[PROF_SESSIONS];

static struct {
    _Atomic prof_handle capture;
    _Atomic pid_t thread;
} left_out[PROF_CAPTURE_SLOTS];

void prof_usage_stats_leave_out_caller(prof_handle capture)
{
    left_out[capture % PROF_CAPTURE_SLOTS].thread = prof_thread_id();
    left_out[capture % PROF_CAPTURE_SLOTS].capture = capture;
}

static bool is_left_out(prof_handle capture, pid_t thread)
{
    return left_out[capture % PROF_CAPTURE_SLOTS].capture == capture &&
           left_out[capture % PROF_CAPTURE_SLOTS].thread == thread;
}

/* "CPU WAIT SLICES", which are all zero if the kernel does not keep them. */
static int64_t read_wait(pid_t thread)
{
    char text[96];
    char *rest;

    if (!prof_proc_read(0, thread, "schedstat", text, sizeof(text))) {
        return UNKNOWN;
    }
    const char *second = strchr(text, ' ');
    int64_t wait_ns = second != NULL ? strtoll(second, &rest, 10) : UNKNOWN;
    return wait_ns >= 0 && strtoll(rest, NULL, 10) > 0 ? wait_ns : UNKNOWN;
}

static int64_t read_migrations(pid_t thread)
{
    char text[768];
    const char *line = prof_proc_read(0, thread, "sched", text, sizeof(text))
                           ? strstr(text, "\nse.nr_migrations ")
                           : NULL;
    const char *colon = line != NULL ? strchr(line, ':') : NULL;

    return colon != NULL && strchr(colon, '\n') != NULL ? strtoll(colon + 1, NULL, 10) : UNKNOWN;
}

static void advance(int64_t *sum, int64_t *last, int64_t now)
{
    if (now != UNKNOWN && *last != UNKNOWN && now >= *last) {
        *sum = (*sum != UNKNOWN ? *sum : 0) + now - *last;
    }
    *last = now != UNKNOWN ? now : *last;
}

static void read_thread(prof_session *session, size_t entry, pid_t thread)
{
    thread_account *sum = &accounts[session->index].sum;
    int64_t wait_ns = read_wait(thread);

    if (is_left_out(session->handle, thread)) {
        last_read[entry].wait_ns = wait_ns;
    }
    advance(&sum->wait_ns, &last_read[entry].wait_ns, wait_ns);
    advance(&sum->migrations, &last_read[entry].migrations, read_migrations(thread));
}

/* All that a thread born during the capture has done belongs to it. */
static void join(prof_session *session, size_t entry, pid_t thread)
{
    last_read[entry] = accounts[session->index].is_starting
                           ? (thread_account){read_wait(thread), read_migrations(thread)}
                           : (thread_account){0};
}

static void leave(prof_session *session, size_t entry, pid_t thread)
{
    (void)entry;
    (void)thread;
    if (!accounts[session->index].is_stopping) {
        prof_record_note(session->capture, "Some threads ended: up to a second of their run-queue "
                                           "wait and migrations is missing.");
    }
}

static const prof_thread_set thread_set = {&entries, join, leave};

static void read_process(int64_t amounts[PROF_USAGE_END])
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    amounts[PROF_USAGE_ELAPSED] = prof_now();
    amounts[PROF_USAGE_CPU] = prof_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    amounts[PROF_USAGE_VOLUNTARY] = usage.ru_nvcsw;
    amounts[PROF_USAGE_INVOLUNTARY] = usage.ru_nivcsw;
    amounts[PROF_USAGE_FAULTS] = usage.ru_minflt + usage.ru_majflt;
}

void prof_usage_stats_start(prof_session *session)
{
    session_account *account = &accounts[session->index];

    *account = (session_account){.is_starting = true, .sum = {UNKNOWN, UNKNOWN}};
    prof_thread_set_update(&thread_set, session);
    read_process(account->before);
    account->is_starting = false;

    /* Room is taken now, before the histograms can fill it. */
    for (unsigned i = 0; i < PROF_USAGE_END; i++) {
        prof_stat(session->capture, PROF_STAT_USAGE, (uint16_t)i, 0);
    }
}

void prof_usage_stats_report(prof_session *session)
{
    session_account *account = &accounts[session->index];
    int64_t now[PROF_USAGE_END];

    if (!prof_capture_accepts_records(session->capture)) {
        return;
    }
    read_process(now);
    bool has_all = prof_thread_set_update(&thread_set, session);
    prof_thread_set_each(&thread_set, session, read_thread);
    now[PROF_USAGE_RUNQUEUE_WAIT] = has_all ? account->sum.wait_ns : UNKNOWN;
    now[PROF_USAGE_MIGRATIONS] = has_all ? account->sum.migrations : UNKNOWN;

    for (unsigned i = 0; i < PROF_USAGE_END; i++) {
        if (now[i] != UNKNOWN) {
            prof_stat_set(session->capture, PROF_STAT_USAGE, i,
                          (int64_t[PROF_MAX_VALUES]){true, now[i] - account->before[i]});
        }
    }
}

void prof_usage_stats_stop(prof_session *session)
{
    prof_usage_stats_report(session);
    accounts[session->index].is_stopping = true;
    prof_thread_set_clear(&thread_set, session);
}
