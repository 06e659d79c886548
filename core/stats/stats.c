/* Runs each event's collectors over one set of threads, and keeps their stats in the capture. */
#include "stats/collect.h"

#include "base/memory.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "engines/perf/support.h"
#include "host/host.h"
#include "store/workers.h"

_Static_assert(sizeof(prof_stats_state) <= PROF_SESSION_STATE_SIZE, "the state is too large");

static prof_record_spec spec_of(const prof_stat_key *key)
{
    return (prof_record_spec){PROF_RECORD_STAT, key, sizeof(*key), PROF_MAX_VALUES, true};
}

prof_counter *prof_stats_put(prof_capture *capture, prof_stats_name name, unsigned index,
                             uint64_t label)
{
    prof_stat_key key = {label, prof_self.pid, (uint16_t)name, (uint16_t)index};
    prof_record_spec spec = spec_of(&key);
    return prof_record_counters(prof_table_put(&capture->table, &spec));
}

prof_counter *prof_stats_find(const prof_capture *capture, int32_t pid, prof_stats_name name,
                              unsigned index)
{
    prof_stat_key key = {0, pid, (uint16_t)name, (uint16_t)index};
    prof_record_spec spec = spec_of(&key);
    return prof_record_counters(prof_table_find(&capture->table, &spec));
}

/* An amount is stored plus one, so that the zeros of a new record mean unknown. */
void prof_stat_set(const prof_session *session, prof_stat stat, int64_t amount)
{
    prof_counter *stored =
        prof_stats_put(session->capture, PROF_STATS_AMOUNTS, stat / PROF_MAX_VALUES, 0);

    if (stored != NULL) {
        stored[stat % PROF_MAX_VALUES] = amount >= 0 && amount <= PROF_MAX_AMOUNT ? amount + 1 : 0;
    }
}

void prof_stats_read(const prof_capture *capture, int32_t pid, int64_t stats[PROF_STAT_END])
{
    for (prof_stat stat = 0; stat < PROF_STAT_END; stat++) {
        prof_counter *record =
            prof_stats_find(capture, pid, PROF_STATS_AMOUNTS, stat / PROF_MAX_VALUES);
        bool has_delivered = stat == PROF_STAT_ELAPSED_NS || stats[PROF_STAT_ELAPSED_NS] >= 0;
        int64_t stored = record != NULL && has_delivered ? record[stat % PROF_MAX_VALUES] : 0;

        stats[stat] = stored > 0 && stored - 1 <= PROF_MAX_AMOUNT ? stored - 1 : PROF_UNKNOWN;
    }
    if (capture->settings.event == PROF_EVENT_MEMORY && stats[PROF_STAT_ELAPSED_NS] >= 0) {
        prof_memory_stats_complete(pid, stats);
    }
}

static void join(prof_session *session, size_t entry, pid_t thread)
{
    prof_usage_add_thread(entry);
    prof_switches_open(session, entry, thread);
}

static void leave(prof_session *session, size_t entry, pid_t thread)
{
    const prof_stats_state *state = session->state;

    prof_switches_close(session, entry, thread);
    if (!state->is_stopping) {
        prof_record_note(session->capture, "Some threads ended: up to a second of their run-queue "
                                           "wait and migrations is missing.");
    }
}

static const prof_thread_follower follower = {.join = join, .leave = leave};

static bool is_sched(const prof_session *session)
{
    return session->settings.event == PROF_EVENT_SCHED;
}

/* These cost something for each event and each switch; the totals cost nothing. */
static bool has_histograms(const prof_session *session)
{
    return is_sched(session) && !(session->settings.flags & PROF_STATS_TOTALS_ONLY);
}

/* Workers share a cgroup, so only the one that began the capture reads it. */
static bool reads_cgroup(const prof_session *session)
{
    return session->capture->creator == prof_self.pid;
}

/* Follows the threads that came, and drops those that went. */
static void update_threads(prof_session *session)
{
    prof_stats_state *state = session->state;

    /* Each time, since a child that was born during the capture had no threads at its start. */
    if (has_histograms(session) && session->settings.perf_refusal == 0) {
        state->ring_size = prof_switches_ring_size(session->capture);
    }
    state->lacks_threads = !prof_threads_follow(session, session->index, &follower);
    if (state->lacks_threads && state->ring_size > 0) {
        prof_record_note(session->capture, "A worker could not list its threads in /proc: its "
                                           "preemptions may be those of the main thread only.");
    }
}

bool prof_stats_check(prof_settings *settings, prof_error *error)
{
    settings->perf_refusal = settings->flags & PROF_STATS_TOTALS_ONLY ? 0 : prof_perf_refusal();
    settings->waiting_thread = prof_process.host.has_event_loop ? 0 : prof_thread_id();
    if (!(settings->flags & PROF_STATS_WHOLE_CGROUP)) {
        return true;
    }
    return settings->perf_refusal != 0 ? prof_perf_explain(settings->perf_refusal, error)
                                       : prof_counters_check_cgroup(error);
}

void prof_stats_start(prof_session *session)
{
    prof_stats_state *state = session->state;
    int refusal = session->settings.perf_refusal;

    state->stats[PROF_STAT_WATCH_REFUSAL] = refusal;
    update_threads(session);
    if (is_sched(session)) {
        if (reads_cgroup(session)) {
            prof_cpu_limits_read(&state->limits_at_start);
        }
        /* Take both records now, before the histograms can fill the capture. */
        prof_stat_set(session, PROF_STAT_ELAPSED_NS, PROF_UNKNOWN);
        prof_stat_set(session, PROF_STAT_THROTTLED_NS, PROF_UNKNOWN);
        if (has_histograms(session)) {
            prof_handlers_start(session);
        } else {
            prof_record_note(session->capture, "To cost less, this has only totals. /sched also "
                                               "times preemptions and nginx's handlers.");
        }
    } else {
        if (refusal == 0 && (session->settings.flags & PROF_STATS_WHOLE_CGROUP) &&
            reads_cgroup(session)) {
            prof_counters_open_cgroup(session);
        }
        prof_counters_open_threads(
            session, refusal == 0 && state->lacks_threads ? PROF_PERF_NO_THREAD_LIST : refusal);
    }
    prof_usage_start(session); /* last, so that it leaves out the cost of starting */
}

static void report(prof_session *session, bool is_last)
{
    prof_stats_state *state = session->state;

    prof_counters_write(session);
    prof_usage_read_process(state);
    update_threads(session);
    prof_threads_each(session->index, prof_usage_read_thread);
    prof_threads_each(session->index, is_last ? prof_switches_close : prof_switches_drain);

    /* Backwards, since the first says that the worker has delivered. */
    for (prof_stat stat = PROF_COUNT_OF(state->stats); stat-- > 0;) {
        bool is_of_threads = stat == PROF_STAT_RUNQUEUE_WAIT_NS || stat == PROF_STAT_MIGRATIONS;
        prof_stat_set(session, stat,
                      is_of_threads && state->lacks_threads ? PROF_UNKNOWN : state->stats[stat]);
    }
}

void prof_stats_tick(prof_session *session)
{
    report(session, false);
}

void prof_stats_stop(prof_session *session)
{
    prof_stats_state *state = session->state;

    if (has_histograms(session)) {
        prof_handlers_stop(session);
    }
    /* A worker that was frozen until long after the end keeps what it had reported. */
    if (prof_capture_accepts_records(session->capture)) {
        report(session, true);
        prof_throttling_write(session);
    }
    state->is_stopping = true;
    prof_threads_unfollow(session->index);
    prof_counters_close(session);
}
