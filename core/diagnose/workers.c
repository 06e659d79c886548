#include "diagnose/workers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "capture/durations.h"
#include "host/host.h"
#include "profile/processes.h"
#include "profile/script_lines.h"
#include "profile/waiters.h"
#include "render/quantity.h"
#include "store/workers.h"

#define SCHED_ROUTE "/sched?format=text"

/* Shares are of the recording's length. */
#define BLOCKED_SHARE 0.1
#define LEAST_BLOCKED (200 * PROF_MILLISECOND)
#define LEAST_WAITS 5

#define STARVED_SHARE 0.45 /* of the CPU that the workers could have used */
#define WAITED_SHARE 0.2
#define TURN_WAIT PROF_MILLISECOND /* for each time on a CPU; half of it from MUCH_STARVED on */
#define MUCH_STARVED 0.6
#define THROTTLED_SHARE 0.05
#define THROTTLED_PART 10 /* of the periods */
#define LEAST_PERIODS 5

#define SATURATED_SHARE 0.8
#define SPINNING_SHARE 0.1
#define LEAST_SPINNING (100 * PROF_MILLISECOND)
#define OTHERS_PART 5
#define REQUESTS_A_TURN 4
#define REQUESTS_WAITING 2

#define LONG_DRAIN (60 * PROF_SECOND)

#define BACKEND_CORES 0.1
#define BACKEND_TIMES 2
#define LEAST_BACKEND_CPU (200 * PROF_MILLISECOND)

/* A blocking call in the event loop */

/* No padding: it is a key. */
typedef struct {
    const char *server;
    const char *location;
    const char *kind;
    int64_t pid; /* 0 in the sum over workers */
} blocked_key;

typedef struct {
    prof_amount amount;
    int64_t worst_ns; /* of one worker */
    const prof_sample *largest;
} blocked_sum;

static const char *advice_for_wait(const prof_profile *profile, const prof_sample *sample)
{
    const char *kind = prof_sample_leaf(profile, sample)->name;

    if (sample->depth == 1 && strcmp(sample->labels.location, "[unknown]") == 0) {
        return "The worker was stuck before the recording began, so its stack is unknown. Kill it, "
               "and set profiler_stall to catch the next one with its stack.";
    }
    if (sample->labels.activity == PROF_ACTIVITY_LOGGING) {
        return "Give access_log a buffer= and flush=, or send the log to a faster disk or to "
               "syslog.";
    }
    if (strstr(kind, "lock") != NULL) {
        return "Hold that lock for less time. Lua's get_keys and flush_expired lock a whole "
               "lua_shared_dict; between requests use lua-resty-lock, which yields.";
    }
    if (sample->labels.activity != PROF_ACTIVITY_SCRIPT) {
        return strstr(kind, "disk") != NULL ? "Read files in a thread pool with aio threads and "
                                              "aio_write on, and save lookups with open_file_cache."
                                            : NULL;
    }
    return "Use a call that yields: in Lua ngx.sleep, ngx.socket.tcp or ngx.pipe, in njs "
           "ngx.fetch. Or run it in a thread pool with ngx.run_worker_thread.";
}

static void add_blocking_call(prof_diagnosis *diagnosis, const prof_rule *rule,
                              const blocked_sum *sum)
{
    const prof_profile *profile = &diagnosis->evidence.profiles[PROF_SOURCE_BLOCK];
    prof_waiter waiter = prof_waiter_of(profile, sum->largest);
    const char *kind = waiter.kind + strcspn(waiter.kind, " "); /* "[wait: sleep]" */
    const prof_function *script = prof_sample_script(profile, sum->largest);
    const char *caller = script != NULL ? script->name : waiter.function;
    double share = fmin(1, prof_evidence_cores(&diagnosis->evidence, sum->worst_ns));
    bool is_placed = strcmp(sum->largest->labels.location, "[unknown]") != 0;

    kind = *kind == ' ' ? kind + 1 : "unknown";

    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = prof_diagnosis_printf(
                diagnosis, "A blocking call (%.*s)%s%s", (int)strcspn(kind, "]"), kind,
                caller != NULL ? " from " : "", caller != NULL ? caller : ""),
            .amount = prof_diagnosis_printf(
                diagnosis, "holds up a worker, and all its requests, for %.0f%% of the time",
                100 * share),
            .score = share,
            .value = sum->amount.value,
            .unit = PROF_UNIT_NANOSECONDS,
            .share = share,
            .source = PROF_SOURCE_BLOCK,
            .server = is_placed ? sum->largest->labels.server : NULL,
            .location = is_placed ? sum->largest->labels.location : NULL,
            .advice = advice_for_wait(profile, sum->largest),
        });
}

static int64_t add_wait(prof_map *sums, blocked_key key, const prof_sample *sample,
                        int64_t worker_ns)
{
    blocked_sum *sum = prof_map_slot(sums, &key, sizeof(key), NULL);

    if (sum == NULL) {
        return 0;
    }
    sum->amount.count += sample->amount.count;
    sum->amount.value += sample->amount.value;
    sum->worst_ns = worker_ns > sum->worst_ns ? worker_ns : sum->worst_ns;
    if (sum->largest == NULL || sample->amount.value > sum->largest->amount.value) {
        sum->largest = sample;
    }
    return sum->amount.value;
}

void prof_check_blocking_call(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_profile *profile = &diagnosis->evidence.profiles[PROF_SOURCE_BLOCK];
    prof_map sums = PROF_MAP_OF(blocked_sum);

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        blocked_key key = {sample->labels.server, sample->labels.location,
                           prof_sample_leaf(profile, sample)->name, sample->labels.pid};

        if (key.pid != 0) {
            int64_t worker_ns = add_wait(&sums, key, sample, 0);
            key.pid = 0;
            add_wait(&sums, key, sample, worker_ns);
        }
    }
    for (uint32_t i = 0; i < sums.count; i++) {
        const blocked_sum *sum = prof_map_value(&sums, i);

        if (sum->worst_ns >= LEAST_BLOCKED &&
            prof_evidence_cores(&diagnosis->evidence, sum->worst_ns) >= BLOCKED_SHARE &&
            (sum->amount.count >= LEAST_WAITS || sum->worst_ns >= PROF_SECOND)) {
            add_blocking_call(diagnosis, rule, sum);
        }
    }
    diagnosis->texts.scratch.failed |= sums.failed;
    prof_map_free(&sums);
}

/* Too little CPU */

static const int64_t *throttling_of(const prof_evidence *evidence)
{
    const int64_t *stats = prof_stats_most(&evidence->sched, PROF_STAT_CGROUP_VERSION)->of;

    return stats[PROF_STAT_LIMIT_MILLICPUS] > 0 &&
                   stats[PROF_STAT_THROTTLED_PERIODS] >= LEAST_PERIODS &&
                   stats[PROF_STAT_THROTTLED_PERIODS] * THROTTLED_PART >=
                       stats[PROF_STAT_PERIODS] &&
                   prof_evidence_cores(evidence, stats[PROF_STAT_THROTTLED_NS]) >= THROTTLED_SHARE
               ? stats
               : NULL;
}

void prof_check_throttling(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const int64_t *stats = throttling_of(&diagnosis->evidence);
    const int64_t *total = diagnosis->evidence.sched.total.of;

    /* Other processes may share the cgroup with an idle server. */
    if (stats == NULL ||
        prof_evidence_cores(&diagnosis->evidence,
                            total[PROF_STAT_CPU_NS] + total[PROF_STAT_RUNQUEUE_WAIT_NS]) <
            THROTTLED_SHARE) {
        return;
    }
    double share =
        fmin(1, (double)stats[PROF_STAT_THROTTLED_PERIODS] / (double)stats[PROF_STAT_PERIODS]);
    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = prof_diagnosis_printf(diagnosis, "The cgroup's limit of %g CPUs",
                                          (double)stats[PROF_STAT_LIMIT_MILLICPUS] / 1000),
            .amount = prof_diagnosis_printf(
                diagnosis, "stops the workers in %" PRId64 " of %" PRId64 " periods, for %s in all",
                stats[PROF_STAT_THROTTLED_PERIODS], stats[PROF_STAT_PERIODS],
                prof_time_of(stats[PROF_STAT_THROTTLED_NS]).text),
            .score = fmin(share,
                          prof_evidence_cores(&diagnosis->evidence, stats[PROF_STAT_THROTTLED_NS])),
            .value = stats[PROF_STAT_THROTTLED_NS],
            .unit = PROF_UNIT_NANOSECONDS,
            .share = share,
            .route = SCHED_ROUTE,
        });
}

static const char *busiest_process(prof_diagnosis *diagnosis)
{
    const prof_profile *cpu = &diagnosis->evidence.profiles[PROF_SOURCE_CPU];
    const prof_process_usage *first = PROF_ITEMS(&cpu->processes.rows, prof_process_usage);

    if (cpu->processes.rows.length == 0 || cpu->processes.span_ns <= 0 ||
        first->cpu_ns < prof_workers_cpu_ns(cpu) || !prof_process_is_busy(cpu, first)) {
        return "";
    }
    return prof_diagnosis_printf(diagnosis, "; the busiest in sight is %s, with %.2f cores",
                                 prof_process_title(&diagnosis->texts, first),
                                 (double)first->cpu_ns / (double)cpu->processes.span_ns);
}

/*
 * The workers of a saturated server wait for each other, and a client on the same host makes each
 * wake-up wait for a moment. Starved ones lose whole time slices to other processes.
 */
void prof_check_starvation(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const int64_t *total = evidence->sched.total.of;
    int64_t waited_ns = total[PROF_STAT_RUNQUEUE_WAIT_NS];
    double used = prof_evidence_cores(evidence, total[PROF_STAT_CPU_NS]);
    double wanted =
        fmin(used + prof_evidence_cores(evidence, waited_ns), prof_evidence_cpus(evidence));
    int64_t turns = total[PROF_STAT_VOLUNTARY_SWITCHES] + total[PROF_STAT_INVOLUNTARY_SWITCHES];

    if (waited_ns == PROF_UNKNOWN || throttling_of(evidence) != NULL || used <= 0 || turns <= 0 ||
        wanted - used < fmax(WAITED_SHARE, STARVED_SHARE * wanted) ||
        waited_ns / turns < (1 - used / wanted >= MUCH_STARVED ? TURN_WAIT / 2 : TURN_WAIT)) {
        return;
    }
    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = "Other work on the same CPUs",
            .amount = prof_diagnosis_printf(
                diagnosis, "leaves the workers %.2f of the %.2f cores that they want%s", used,
                wanted, busiest_process(diagnosis)),
            /* Whatever wastes CPU in the server is a cause too, and the easier to mend. */
            .score = (1 - used / wanted) / 2,
            .value = waited_ns,
            .unit = PROF_UNIT_NANOSECONDS,
            .share = 1 - used / wanted,
            .route = SCHED_ROUTE,
        });
}

/* One worker doing all the work */

static int64_t requests_of(const prof_profile *profile, int32_t pid)
{
    int64_t count = 0;

    for (uint32_t i = 0; i < profile->requests.count; i++) {
        const prof_requests *each = prof_map_value(&profile->requests, i);
        count += each->labels.pid == pid ? each->count : 0;
    }
    return count;
}

/* One client's requests come one at a time, and no second worker would help them. */
static bool has_queue(const prof_evidence *evidence, const prof_worker_stats *worker,
                      int64_t requests)
{
    const prof_profile *profile = &evidence->profiles[PROF_SOURCE_LATENCY];
    int64_t turns =
        worker->of[PROF_STAT_VOLUNTARY_SWITCHES] + worker->of[PROF_STAT_INVOLUNTARY_SWITCHES];
    int64_t ready_ns = 0;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);

        if (sample->labels.pid == worker->is->pid &&
            strcmp(prof_sample_leaf(profile, sample)->name, PROF_STATE_READY) == 0) {
            ready_ns += sample->amount.value;
        }
    }
    return (turns > 0 && requests / REQUESTS_A_TURN >= turns) ||
           prof_evidence_cores(evidence, ready_ns) >= REQUESTS_WAITING;
}

static bool is_serving(const prof_evidence *evidence, const prof_worker_stats *worker)
{
    return prof_has_stats(worker) && worker->is->state == PROF_WORKER_COMPLETE &&
           !prof_find_draining(&evidence->profiles[PROF_SOURCE_CPU], worker->is->pid);
}

/* A busy event loop joins late, so its share is of the time that it measured, if that is most. */
static bool is_saturated(const prof_evidence *evidence, const prof_worker_stats *worker)
{
    int64_t measured_ns = worker->of[PROF_STAT_ELAPSED_NS];
    int64_t span_ns = measured_ns > evidence->duration_ns / 2 ? measured_ns : evidence->duration_ns;

    return (double)(worker->of[PROF_STAT_CPU_NS] + worker->of[PROF_STAT_RUNQUEUE_WAIT_NS]) >=
           SATURATED_SHARE * (double)span_ns;
}

void prof_check_one_worker(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const prof_profile *cpu = &evidence->profiles[PROF_SOURCE_CPU];
    const prof_worker_stats *busiest = prof_stats_most(&evidence->sched, PROF_STAT_CPU_NS);
    int64_t used_ns = busiest->of[PROF_STAT_CPU_NS];
    int64_t all_ns = 0;
    int64_t count = 0;
    int64_t saturated = 0;

    for (size_t i = 0; i < evidence->sched.worker_count; i++) {
        if (is_serving(evidence, &evidence->sched.workers[i])) {
            all_ns += evidence->sched.workers[i].of[PROF_STAT_CPU_NS];
            saturated += is_saturated(evidence, &evidence->sched.workers[i]);
            count++;
        }
    }
    if (count < 2 || all_ns <= 0 || !is_serving(evidence, busiest) || cpu->has_split_requests ||
        !is_saturated(evidence, busiest)) {
        return;
    }
    int32_t pid = busiest->is->pid;
    int64_t requests = requests_of(cpu, pid);
    int64_t others_ns = (all_ns - used_ns) / (count - 1);
    int64_t others_requests = (evidence->requests - requests) / (count - 1);

    /* Recording costs even an idle worker some CPU, which counts where there is little. */
    bool are_others_idle = others_ns <= used_ns / OTHERS_PART ||
                           (others_ns <= used_ns / 2 && others_requests <= requests / OTHERS_PART);
    /* On a full machine, an idle worker can wait most of the time for the CPU to record with. */
    bool spins =
        used_ns >= LEAST_SPINNING && prof_evidence_cores(evidence, used_ns) >= SPINNING_SHARE;
    /* Workers that get little CPU although they want it are starved, and have no room to help. */
    bool is_uneven = are_others_idle && saturated < count && has_queue(evidence, busiest, requests);
    if (!(requests > 0 ? is_uneven : spins)) {
        return;
    }
    double share = (double)used_ns / (double)all_ns;
    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = prof_diagnosis_printf(diagnosis, "Worker %" PRId32, pid),
            .amount = prof_diagnosis_printf(
                diagnosis, "uses %.0f%% of the CPU of all %" PRId64 " workers, %.2f cores, %s",
                100 * share, count, prof_evidence_cores(evidence, used_ns),
                requests > 0 ? "and its requests queue" : "and takes no new request"),
            .score = 0.5, /* what a second worker would win back */
            .value = used_ns,
            .unit = PROF_UNIT_NANOSECONDS,
            .share = share,
            .source = PROF_SOURCE_CPU,
            .query = prof_diagnosis_printf(diagnosis, "pid=%" PRId32, pid),
            .advice = requests > 0 ? NULL
                                   : "One request, timer or connection keeps it busy, and the "
                                     "evidence shows with what. If that is an endless loop, kill "
                                     "the worker: the master starts another.",
        });
}

/* Workers that never finish draining */

typedef struct {
    int64_t count;
    const prof_labels *labels; /* of one of them; NULL if the recording of latency saw none */
} tunnels;

/* httpd's children do not count their tunnels, but a recording of latency does. */
static tunnels tunnels_of(const prof_evidence *evidence, const prof_drain *drain)
{
    const prof_buffer *rows = &evidence->profiles[PROF_SOURCE_LATENCY].latency.durations;
    tunnels found = {0};
    int64_t most = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_durations); i++) {
        const prof_durations *row = &PROF_ITEMS(rows, prof_durations)[i];
        int64_t count = row->is_upgraded && row->labels.pid == drain->pid ? row->in_flight : 0;

        found.count += count;
        if (count > most) {
            most = count;
            found.labels = &row->labels;
        }
    }
    found.count = drain->upgraded >= 0 ? drain->upgraded : found.count;
    return found;
}

/* A worker reports where most of its requests are, which may not be where its tunnels are. */
static prof_labels place_of_holders(const prof_draining_worker *worker, tunnels open)
{
    if (open.count > 0 && open.labels != NULL) {
        return *open.labels;
    }
    return worker->server != NULL && worker->location != NULL &&
                   (open.count == 0 || open.count == worker->drain.requests)
               ? (prof_labels){.server = worker->server, .location = worker->location}
               : (prof_labels){0};
}

void prof_check_draining(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const prof_buffer *rows = &evidence->profiles[PROF_SOURCE_CPU].draining;
    int64_t end_ns = evidence->started_unix_ns + evidence->duration_ns;
    int64_t limit_ns = prof_process.host.drain_limit_ns;
    const prof_draining_worker *oldest = NULL;
    int64_t count = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_draining_worker); i++) {
        const prof_draining_worker *each = &PROF_ITEMS(rows, prof_draining_worker)[i];
        int64_t since_ns = each->drain.since_unix_ns;
        int64_t own = tunnels_of(evidence, &each->drain).count;

        /* This very request keeps the worker that answers it, so there only tunnels count. */
        if (each->drain.pid == prof_self.pid && own == 0) {
            continue;
        }
        /* A tunnel has no end of its own, so there is no need to wait and see. */
        if (end_ns - since_ns >= limit_ns + LONG_DRAIN ||
            (limit_ns == 0 && own > 0 && since_ns <= evidence->started_unix_ns)) {
            oldest = oldest == NULL || since_ns < oldest->drain.since_unix_ns ? each : oldest;
            count++;
        }
    }
    if (oldest == NULL) {
        return;
    }
    int64_t age_ns = end_ns - oldest->drain.since_unix_ns;
    tunnels open = tunnels_of(evidence, &oldest->drain);
    prof_labels place = place_of_holders(oldest, open);
    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = open.count > 0               ? "A WebSocket or other tunnel"
                    : oldest->drain.requests > 0 ? "An unfinished request"
                                                 : "Unfinished work",
            .amount = prof_diagnosis_printf(
                diagnosis, "has kept the old worker %" PRId32 " from exiting for %s%s",
                oldest->drain.pid, prof_time_of(age_ns).text,
                count > 1 ? prof_diagnosis_printf(diagnosis, "; %" PRId64 " workers linger", count)
                          : ""),
            /* They take memory and slots, and delay no request. */
            .score = (double)count / (double)(evidence->workers + (size_t)count) / 2,
            .value = age_ns,
            .unit = PROF_UNIT_NANOSECONDS,
            .route = "/status",
            .server = place.server,
            .location = place.location,
            .advice = limit_ns == 0 ? NULL
                                    : "It has outlasted worker_shutdown_timeout, so it is stuck or "
                                      "is older than that line. Kill it.",
        });
}

/* A backend that outweighs the server */

static bool is_application_server(const prof_process_usage *process)
{
    static const char *const names[] = {"php-fpm", "php-cgi", "uwsgi",   "gunicorn",
                                        "uvicorn", "puma",    "unicorn", "fcgiwrap"};

    for (size_t i = 0; i < PROF_COUNT_OF(names) && process->role == PROF_ROLE_OTHER; i++) {
        if (strstr(process->name, names[i]) != NULL) {
            return true;
        }
    }
    return false;
}

/* Returns the requests' time at upstreams that are surely on this host. */
static int64_t time_at_local_upstreams(const prof_latency_summary *latency)
{
    int64_t ns = 0;

    for (size_t i = 0; i < latency->causes.count; i++) {
        const prof_latency_cause *cause = prof_cause_at(latency, latency->causes, i);

        if (strstr(cause->name, "upstream unix:") || strstr(cause->name, "upstream 127.") ||
            strstr(cause->name, "upstream [::1]")) {
            ns += cause->ns;
        }
    }
    return ns;
}

/* A pool that works for this server cannot have used much more CPU than requests spent waiting. */
static void check_backend(prof_diagnosis *diagnosis, const prof_rule *rule,
                          bool (*belongs)(const prof_process_usage *process), int64_t waited_ns,
                          const char *advice)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const prof_profile *cpu = &evidence->profiles[PROF_SOURCE_CPU];
    const prof_process_usage *rows = PROF_ITEMS(&cpu->processes.rows, prof_process_usage);
    const prof_process_usage *busiest = NULL;
    int64_t workers_ns = prof_workers_cpu_ns(cpu);
    int64_t used_ns = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&cpu->processes.rows, prof_process_usage); i++) {
        if (belongs(&rows[i]) && rows[i].cpu_ns > 0) {
            busiest = busiest != NULL ? busiest : &rows[i];
            used_ns += rows[i].cpu_ns;
        }
    }
    double cores = (double)used_ns / fmax(1, (double)cpu->processes.span_ns);
    if (busiest == NULL || used_ns < LEAST_BACKEND_CPU || cores < BACKEND_CORES ||
        used_ns / BACKEND_TIMES < workers_ns || used_ns / 2 > waited_ns ||
        evidence->latency.times.requests - evidence->latency.times.in_flight < LEAST_WAITS) {
        return;
    }
    double share = (double)used_ns / (double)(used_ns + workers_ns);
    prof_add_finding(
        diagnosis, rule,
        (prof_finding){
            .what = prof_diagnosis_printf(diagnosis, "The backend, %s%s,",
                                          busiest->cpu_ns < used_ns ? "led by " : "",
                                          prof_process_title(&diagnosis->texts, busiest)),
            .amount = prof_diagnosis_printf(diagnosis, "uses %.2f cores, and the workers %.2f",
                                            cores, prof_evidence_cores(evidence, workers_ns)),
            .score = fmin(share, (double)used_ns / (double)evidence->latency.causes.total_ns),
            .value = used_ns,
            .unit = PROF_UNIT_NANOSECONDS,
            .source = PROF_SOURCE_CPU,
            .advice = advice,
        });
}

static bool is_descendant(const prof_process_usage *process)
{
    return process->role == PROF_ROLE_DESCENDANT;
}

void prof_check_backend(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_latency_summary *latency = &diagnosis->evidence.latency;

    check_backend(diagnosis, rule, is_application_server, time_at_local_upstreams(latency), NULL);
    check_backend(diagnosis, rule, is_descendant, latency->causes.total_ns,
                  diagnosis->evidence.is_nginx
                      ? "nginx starts these processes itself: profile them, or start fewer."
                      : "Tuning httpd will not help. Profile those programs, or cache the answers "
                        "that are the same for all users "
                        "with CacheEnable. CGI starts one for each request: move it to "
                        "FastCGI with mod_proxy_fcgi.");
}
