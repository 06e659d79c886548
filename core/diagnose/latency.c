#include "diagnose/latency.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "capture/durations.h"
#include "render/quantity.h"

#define LEAST_REQUESTS 10
#define LEAST_SAMPLES 20

#define SLOW (500 * PROF_MILLISECOND)
#define SLOW_PART 20 /* of a location's requests */
#define LEAST_FAILURES 3

/* A request that lasts this long, or as long as the recording, may be a long poll. */
#define HELD (10 * PROF_SECOND)
#define HELD_PART 10 /* of the slow ones */

#define QUEUE_SHARE 0.3
#define QUEUE_DELAY (20 * PROF_MILLISECOND)

#define NEW_SHARE 0.8
#define NEW_A_SECOND 50
#define SETUP_SHARE 0.2
#define CONNECT_CPU_SHARE 0.03

#define UPSTREAM "upstream"
#define FIRST_BYTE "first byte"

typedef struct {
    const char *state; /* "upstream 127.0.0.1:9000" */
    const char *step;  /* the frame below it, or "" */
    const char *detail;
} state_path;

/* A part of one location's time. */
typedef struct {
    int64_t ns;
    int64_t samples;
    double requests;   /* the fewest whose whole time it can be */
    const char *state; /* one with most of that time, if any has; found by a majority vote */
    int64_t lead;
    bool has_other_states;
} tally;

/* One location of the latency profile. */
typedef struct {
    prof_diagnosis *diagnosis;
    const prof_rule *rule;
    const prof_profile *profile;
    const prof_location_latency *row;
    const prof_sample *const *samples;
    size_t count;
} site;

static const char *name_at(const prof_profile *profile, const prof_sample *sample, int64_t depth)
{
    if (depth < 0) {
        return "";
    }
    const prof_function *function = prof_sample_function(profile, sample, depth);
    return function->naming == PROF_NAMED_BY_MARKER ? function->name : "";
}

/* Finds the state that begins with `prefix`, also under a subrequest. Else its `state` is NULL. */
static state_path find_state(const prof_profile *profile, const prof_sample *sample,
                             const char *prefix)
{
    for (int64_t i = (int64_t)sample->depth - 1; *name_at(profile, sample, i) != '\0'; i--) {
        if (strncmp(name_at(profile, sample, i), prefix, strlen(prefix)) == 0) {
            return (state_path){name_at(profile, sample, i), name_at(profile, sample, i - 1),
                                name_at(profile, sample, i - 2)};
        }
    }
    return (state_path){NULL, "", ""};
}

static void add(tally *sum, const prof_sample *sample, const char *state)
{
    int64_t ns = sample->amount.value;

    sum->ns += ns;
    sum->samples += sample->amount.count;
    sum->requests += (double)ns / prof_duration_class_end(sample->duration_class);
    sum->has_other_states |= sum->state != NULL && sum->state != state;
    sum->lead += sum->state == state ? ns : -ns;
    if (sum->lead < 0 || sum->state == NULL) {
        sum->state = state;
        sum->lead = -sum->lead;
    }
}

static uint32_t class_of(int64_t ns)
{
    return prof_duration_bucket(ns) / PROF_BUCKETS_IN_CLASS;
}

/* A choice of samples. A NULL `step` or `detail` matches any. */
typedef struct {
    const char *prefix;
    const char *step;
    const char *detail;
    uint32_t from_class;
    uint32_t below_class; /* 0 for no bound */
} choice;

static tally sum_of(const site *at, choice chosen)
{
    tally sum = {0};

    for (size_t i = 0; i < at->count; i++) {
        const prof_sample *sample = at->samples[i];
        state_path path = find_state(at->profile, sample, chosen.prefix);

        if (path.state != NULL && (chosen.step == NULL || strcmp(path.step, chosen.step) == 0) &&
            (chosen.detail == NULL || strcmp(path.detail, chosen.detail) == 0) &&
            sample->duration_class >= chosen.from_class &&
            (chosen.below_class == 0 || sample->duration_class < chosen.below_class)) {
            add(&sum, sample, path.state);
        }
    }
    return sum;
}

static int by_location(const void *left, const void *right)
{
    const prof_labels *a = &(*(const prof_sample *const *)left)->labels;
    const prof_labels *b = &(*(const prof_sample *const *)right)->labels;
    int order = strcmp(a->server, b->server);

    return order != 0 ? order : strcmp(a->location, b->location);
}

static void each_location(prof_diagnosis *diagnosis, const prof_rule *rule,
                          void (*check)(const site *at))
{
    const prof_profile *profile = &diagnosis->evidence.profiles[PROF_SOURCE_LATENCY];
    size_t count = prof_profile_sample_count(profile);
    const prof_sample **samples = count > 0 ? prof_alloc(count, sizeof(prof_sample *)) : NULL;

    if (samples == NULL) {
        diagnosis->texts.scratch.failed |= count > 0;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        samples[i] = prof_profile_sample(profile, i);
    }
    qsort(samples, count, sizeof(prof_sample *), by_location);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && by_location(&samples[first], &samples[end]) == 0) {
            end++;
        }
        const prof_location_latency *row =
            prof_latency_of(&diagnosis->evidence.latency, &samples[first]->labels);
        if (row != NULL && row->causes.total_ns > 0 && row->times.requests > 0) {
            check(&(site){diagnosis, rule, profile, row, samples + first, end - first});
        }
    }
    prof_free(samples);
}

static double share_of(const site *at, int64_t ns)
{
    return (double)ns / (double)at->row->causes.total_ns;
}

static prof_finding finding_of(const site *at, int64_t ns)
{
    return (prof_finding){
        .score = (double)ns / (double)at->diagnosis->evidence.latency.causes.total_ns,
        .value = ns,
        .unit = PROF_UNIT_NANOSECONDS,
        .share = share_of(at, ns),
        .source = PROF_SOURCE_LATENCY,
        .server = at->row->server,
        .location = at->row->location,
    };
}

static const char *peers_of(const site *at, const tally *sum)
{
    return prof_diagnosis_printf(at->diagnosis, "%s%s", sum->state,
                                 sum->has_other_states ? " and others" : "");
}

/* A slow upstream */

/* Not `body` or `sending the request`: an event stream or a large upload is meant to take long. */
static const struct upstream_step {
    const char *step;
    const char *what;
    const char *nginx; /* NULL for the rule's */
    const char *httpd;
} upstream_steps[] = {
    {FIRST_BYTE, "Waiting for an answer from", NULL, NULL},
    {"connecting", "Connecting to",
     "It is down, unreachable, or its listen queue is full. Repair it, or take it out of the "
     "upstream block; a lower proxy_connect_timeout (fastcgi_connect_timeout...) fails over "
     "sooner.",
     "It is down, unreachable, or its listen queue is full. Repair it, or take it out of the "
     "balancer; connectiontimeout= on ProxyPass or BalancerMember fails over sooner."},
    {"TLS handshake", "The TLS handshake with",
     "The upstream is slow to take up new connections. Give it more capacity, and reuse "
     "connections with keepalive in the upstream block.",
     "The upstream is slow to take up new connections. Give it more capacity, and reuse "
     "connections: remove disablereuse=On from ProxyPass."},
    {"resolving", "Resolving the name of an",
     "Repair the DNS server that resolver names, or keep its answers longer with valid=.",
     "Repair the DNS server, or give ProxyPass an address in place of the name."},
    {"waiting for a free connection", "Waiting for a free connection to an", NULL,
     "Raise max= on ProxyPass, or remove it: by default each thread may have a connection."},
};

typedef struct {
    int64_t count;
    int64_t ended;
    int64_t total_ns;
    int64_t covered_ns;
} requests;

static bool is_here(const site *at, const prof_labels *labels)
{
    return labels->location == at->row->location && labels->server == at->row->server;
}

static requests requests_of(const site *at, choice chosen)
{
    const prof_buffer *rows = &at->profile->latency.durations;
    requests sum = {0};

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_durations); i++) {
        const prof_durations *row = &PROF_ITEMS(rows, prof_durations)[i];
        uint32_t class = row->bucket / PROF_BUCKETS_IN_CLASS;

        if (is_here(at, &row->labels) && !row->is_upgraded && class >= chosen.from_class &&
            (chosen.below_class == 0 || class < chosen.below_class)) {
            sum.count += row->count;
            sum.ended += row->count - row->in_flight;
            sum.total_ns += row->total_ns;
            sum.covered_ns += row->covered_ns;
        }
    }
    return sum;
}

/* httpd answers 502 or 503 to some timeouts. */
static bool times_out(const site *at)
{
    const prof_buffer *rows = &at->profile->latency.slowest;
    size_t failures = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(rows, prof_slow_request); i++) {
        const prof_slow_request *each = &PROF_ITEMS(rows, prof_slow_request)[i];

        failures += is_here(at, &each->labels) && each->duration_ns >= SLOW &&
                    each->status >= 502 && each->status <= 504;
    }
    return failures >= LEAST_FAILURES;
}

/* Nothing tells a long poll from a request that hangs, until that times out. */
static bool may_be_long_polls(const site *at, choice slow)
{
    int64_t held_ns = prof_earlier(HELD, at->diagnosis->evidence.duration_ns);
    choice long_ones = {.prefix = UPSTREAM, .step = FIRST_BYTE, .from_class = class_of(held_ns)};
    requests held = requests_of(at, long_ones);
    tally waited = sum_of(at, long_ones);

    if (held.count * HELD_PART < requests_of(at, slow).count || times_out(at)) {
        return false;
    }
    if (2 * waited.ns > held.covered_ns && held.count > 0) {
        at->diagnosis->is_partial = true;
        prof_profile_note(&at->diagnosis->texts,
                          "In %s, %" PRId64
                          " request%s waited %s on average for an answer from %s. "
                          "If that location has no long polls, the upstream hangs.",
                          at->row->location, held.count, held.count == 1 ? "" : "s",
                          prof_time_of(held.total_ns / held.count).text, peers_of(at, &waited));
    }
    return true;
}

static void check_step(const site *at, const struct upstream_step *step)
{
    choice chosen = {.prefix = UPSTREAM, .step = step->step, .from_class = class_of(SLOW)};
    tally waited = sum_of(at, chosen);

    if (waited.samples < LEAST_SAMPLES) {
        return;
    }
    bool is_answer = strcmp(step->step, FIRST_BYTE) == 0;
    requests slow = requests_of(at, chosen);
    if (slow.covered_ns <= 0 || 2 * waited.ns < slow.covered_ns ||
        (is_answer && may_be_long_polls(at, chosen)) ||
        slow.count * SLOW_PART < at->row->times.requests ||
        ((is_answer ? slow.ended : slow.count) < LEAST_REQUESTS && !times_out(at))) {
        return;
    }
    prof_finding finding = finding_of(at, waited.ns);
    finding.share = fmin(1, (double)waited.ns / (double)slow.covered_ns);
    finding.what = prof_diagnosis_printf(at->diagnosis, "%s %s", step->what, peers_of(at, &waited));
    finding.amount = prof_diagnosis_printf(
        at->diagnosis, "takes %.0f%% of the time of %" PRId64 " slow requests, %s each%s",
        100 * finding.share, slow.count,
        prof_time_of(llround(finding.share * (double)slow.total_ns / (double)slow.count)).text,
        times_out(at) ? ", and some fail" : "");
    finding.advice = at->diagnosis->evidence.is_nginx ? step->nginx : step->httpd;
    prof_add_finding(at->diagnosis, at->rule, finding);
}

static void check_slow_upstream(const site *at)
{
    for (size_t i = 0; i < PROF_COUNT_OF(upstream_steps); i++) {
        check_step(at, &upstream_steps[i]);
    }
}

void prof_check_slow_upstream(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    each_location(diagnosis, rule, check_slow_upstream);
}

/* New connections to an upstream */

static bool calls_connect(const prof_profile *profile, const prof_sample *sample)
{
    for (uint32_t i = 0; i < sample->depth; i++) {
        const char *name = prof_sample_function(profile, sample, i)->name;

        if (strcmp(name, "ngx_event_connect_peer") == 0 || strcmp(name, "apr_socket_create") == 0 ||
            strcmp(name, "apr_socket_connect") == 0) {
            return true;
        }
    }
    return false;
}

static prof_amount connect_cpu(const site *at)
{
    const prof_profile *cpu = &at->diagnosis->evidence.profiles[PROF_SOURCE_CPU];
    prof_amount sum = {0};

    for (size_t i = 0; i < prof_profile_sample_count(cpu); i++) {
        const prof_sample *sample = prof_profile_sample(cpu, i);

        if (strcmp(sample->labels.location, at->row->location) == 0 &&
            strcmp(sample->labels.server, at->row->server) == 0 &&
            sample->labels.activity != PROF_ACTIVITY_SCRIPT && calls_connect(cpu, sample)) {
            sum.count += sample->amount.count;
            sum.value += sample->amount.value;
        }
    }
    return sum;
}

/* Only nginx says whether a connection is new, so in httpd the cost of opening them must show. */
static void check_new_connections(const site *at)
{
    const prof_evidence *evidence = &at->diagnosis->evidence;
    tally any = sum_of(at, (choice){.prefix = UPSTREAM " "});

    /* A Unix socket opens at next to no cost, and uses up no port. */
    if (any.state == NULL || strstr(any.state, " unix:") != NULL ||
        at->row->times.requests - at->row->times.in_flight < 5 * LEAST_REQUESTS) {
        return;
    }
    tally fresh =
        sum_of(at, (choice){.prefix = UPSTREAM, .step = FIRST_BYTE, .detail = "new connection"});
    tally kept =
        sum_of(at, (choice){.prefix = UPSTREAM, .step = FIRST_BYTE, .detail = "kept alive"});
    tally tcp = sum_of(
        at, (choice){.prefix = UPSTREAM, .step = "connecting", .below_class = class_of(SLOW)});
    tally tls = sum_of(
        at, (choice){.prefix = UPSTREAM, .step = "TLS handshake", .below_class = class_of(SLOW)});
    prof_amount cpu = connect_cpu(at);
    double cpu_share =
        (double)cpu.value / fmax(1, (double)evidence->summaries[PROF_SOURCE_CPU].total);
    double rate = fresh.requests * PROF_SECOND / (double)evidence->duration_ns;
    prof_finding finding = finding_of(at, tcp.ns + tls.ns);

    if ((double)fresh.ns < NEW_SHARE * (double)(fresh.ns + kept.ns)) {
        return;
    }
    if (tcp.samples + tls.samples >= LEAST_SAMPLES && finding.share >= SETUP_SHARE) {
        finding.amount = prof_diagnosis_printf(
            at->diagnosis, "takes %.0f%% of the requests' time, %s a request", 100 * finding.share,
            prof_time_of(finding.value / at->row->times.requests).text);
    } else if (2 * cpu.count >= LEAST_SAMPLES && cpu_share >= CONNECT_CPU_SHARE) {
        finding.source = PROF_SOURCE_CPU;
        finding.value = cpu.value;
        finding.share = cpu_share;
        finding.amount = prof_diagnosis_printf(
            at->diagnosis, "takes %.0f%% of the CPU, %s a request", 100 * cpu_share,
            prof_time_of(cpu.value / at->row->times.requests).text);
    } else if (fresh.samples >= LEAST_SAMPLES && rate >= NEW_A_SECOND) {
        finding.value = llround(fresh.requests);
        finding.unit = PROF_UNIT_COUNT;
        finding.share = (double)fresh.ns / (double)(fresh.ns + kept.ns);
        finding.amount = prof_diagnosis_printf(
            at->diagnosis, "happens for %.0f%% of the requests to it, at least %.0f times a second",
            100 * finding.share, rate);
    } else {
        return;
    }
    finding.score = fmax(finding.score, cpu_share);
    finding.what =
        prof_diagnosis_printf(at->diagnosis, "Opening a new connection to %s", peers_of(at, &any));
    prof_add_finding(at->diagnosis, at->rule, finding);
}

void prof_check_new_connections(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    each_location(diagnosis, rule, check_new_connections);
}

/* Queues */

static bool is_long_queue(const tally *queued, int64_t total_ns, int64_t count)
{
    return queued->samples >= LEAST_SAMPLES && count >= LEAST_REQUESTS &&
           (double)queued->ns >= QUEUE_SHARE * (double)total_ns &&
           queued->ns / count >= QUEUE_DELAY;
}

static const char *queue_amount(prof_diagnosis *diagnosis, const prof_finding *finding,
                                int64_t count)
{
    return prof_diagnosis_printf(diagnosis, "takes %.0f%% of the requests' time, %s a request",
                                 100 * finding->share, prof_time_of(finding->value / count).text);
}

static void check_queue(const site *at, choice chosen)
{
    tally queued = sum_of(at, chosen);

    if (is_long_queue(&queued, at->row->causes.total_ns, at->row->times.requests)) {
        prof_finding finding = finding_of(at, queued.ns);

        finding.what =
            prof_diagnosis_printf(at->diagnosis, "Queueing for %s", peers_of(at, &queued));
        finding.amount = queue_amount(at->diagnosis, &finding, at->row->times.requests);
        prof_add_finding(at->diagnosis, at->rule, finding);
    }
}

static void check_limit_req(const site *at)
{
    check_queue(at, (choice){.prefix = "limit_req"});
}

void prof_check_limit_req(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    each_location(diagnosis, rule, check_limit_req);
}

static void check_thread_pool(const site *at)
{
    check_queue(at, (choice){.prefix = "thread pool", .step = "queued"});
}

/*
 * httpd's threads serve every location. More of them help only if those that it has are waiting:
 * within a request, or for the next one on a connection that is kept alive.
 */
static void check_serving_threads(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_profile *profile = &diagnosis->evidence.profiles[PROF_SOURCE_LATENCY];
    const prof_latency_summary *latency = &diagnosis->evidence.latency;
    tally queued = {0};
    int64_t waiting_ns = 0;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);

        if (find_state(profile, sample, PROF_STATE_READY).state != NULL) {
            add(&queued, sample, PROF_STATE_READY);
        } else if (find_state(profile, sample, PROF_STATE_ON_CPU).state == NULL &&
                   find_state(profile, sample, "[").state == NULL) {
            waiting_ns += sample->amount.value;
        }
    }
    int64_t working_ns = latency->causes.total_ns - queued.ns - waiting_ns;
    bool are_idle =
        2 * working_ns < diagnosis->evidence.duration_ns && queued.ns >= queued.samples * SLOW;

    if (latency->times.requests == 0) {
        return;
    }
    if (are_idle ? queued.samples < LEAST_REQUESTS ||
                       (double)queued.ns < QUEUE_SHARE * (double)latency->causes.total_ns
                 : waiting_ns < working_ns ||
                       !is_long_queue(&queued, latency->causes.total_ns, latency->times.requests)) {
        return;
    }
    prof_finding finding = {
        .what = "Queueing for a free thread",
        .value = queued.ns,
        .unit = PROF_UNIT_NANOSECONDS,
        .share = (double)queued.ns / (double)latency->causes.total_ns,
        .source = PROF_SOURCE_LATENCY,
    };
    finding.score = finding.share;
    finding.amount = queue_amount(diagnosis, &finding, latency->times.requests);
    prof_add_finding(diagnosis, rule, finding);
}

void prof_check_thread_pool(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    if (diagnosis->evidence.is_nginx) {
        each_location(diagnosis, rule, check_thread_pool);
    } else {
        check_serving_threads(diagnosis, rule);
    }
}
