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
    int64_t before[PROF_ACCOUNT_END];
    thread_account sum; /* since the start; UNKNOWN until some thread's can be read */
} lane_account;

static prof_seats seats;
static thread_account last_read[PROF_SEATS];
static lane_account accounts[PROF_LANES];

static struct {
    _Atomic prof_handle capture;
    _Atomic pid_t thread;
} left_out[PROF_CAPTURE_SLOTS];

void prof_accounts_leave_out_caller(prof_handle capture)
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

static void read_thread(prof_lane *lane, size_t seat, pid_t thread)
{
    thread_account *sum = &accounts[lane->index].sum;
    int64_t wait_ns = read_wait(thread);

    if (is_left_out(lane->handle, thread)) {
        last_read[seat].wait_ns = wait_ns;
    }
    advance(&sum->wait_ns, &last_read[seat].wait_ns, wait_ns);
    advance(&sum->migrations, &last_read[seat].migrations, read_migrations(thread));
}

/* All that a thread born during the capture has done belongs to it. */
static void join(prof_lane *lane, size_t seat, pid_t thread)
{
    last_read[seat] = accounts[lane->index].is_starting
                          ? (thread_account){read_wait(thread), read_migrations(thread)}
                          : (thread_account){0};
}

static void leave(prof_lane *lane, size_t seat, pid_t thread)
{
    (void)seat;
    (void)thread;
    if (!accounts[lane->index].is_stopping) {
        prof_record_note(lane->capture, "Some threads ended: up to a second of their run-queue "
                                        "wait and migrations is missing.");
    }
}

static const prof_roster roster = {&seats, join, leave};

static void read_process(int64_t amounts[PROF_ACCOUNT_END])
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    amounts[PROF_ACCOUNT_ELAPSED] = prof_now();
    amounts[PROF_ACCOUNT_CPU] = prof_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    amounts[PROF_ACCOUNT_VOLUNTARY] = usage.ru_nvcsw;
    amounts[PROF_ACCOUNT_INVOLUNTARY] = usage.ru_nivcsw;
    amounts[PROF_ACCOUNT_FAULTS] = usage.ru_minflt + usage.ru_majflt;
}

void prof_accounts_start(prof_lane *lane)
{
    lane_account *account = &accounts[lane->index];

    *account = (lane_account){.is_starting = true, .sum = {UNKNOWN, UNKNOWN}};
    prof_roster_update(&roster, lane);
    read_process(account->before);
    account->is_starting = false;

    /* Room is taken now, before the histograms can fill it. */
    for (unsigned i = 0; i < PROF_ACCOUNT_END; i++) {
        prof_figure(lane->capture, PROF_READING_ACCOUNT, (uint16_t)i, 0);
    }
}

void prof_accounts_report(prof_lane *lane)
{
    lane_account *account = &accounts[lane->index];
    int64_t now[PROF_ACCOUNT_END];

    if (!prof_capture_accepts_records(lane->capture)) {
        return;
    }
    read_process(now);
    bool has_all = prof_roster_update(&roster, lane);
    prof_roster_each(&roster, lane, read_thread);
    now[PROF_ACCOUNT_RUNQUEUE_WAIT] = has_all ? account->sum.wait_ns : UNKNOWN;
    now[PROF_ACCOUNT_MIGRATIONS] = has_all ? account->sum.migrations : UNKNOWN;

    for (unsigned i = 0; i < PROF_ACCOUNT_END; i++) {
        if (now[i] != UNKNOWN) {
            prof_reading_set(lane->capture, PROF_READING_ACCOUNT, i,
                             (int64_t[PROF_MAX_VALUES]){true, now[i] - account->before[i]});
        }
    }
}

void prof_accounts_stop(prof_lane *lane)
{
    prof_accounts_report(lane);
    accounts[lane->index].is_stopping = true;
    prof_roster_clear(&roster, lane);
}
