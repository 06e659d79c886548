/*
 * Each rule selects some of the CPU's samples. They make a finding if they are a large share beyond
 * chance, and if that matters: to the machine, or to each request. docs/diagnose.md has the limits.
 */
#include "diagnose/cpu.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "profile/margin.h"
#include "profile/script_lines.h"
#include "render/quantity.h"

#define MICROSECOND (PROF_MILLISECOND / 1000)

#define LEAST_SAMPLES 20
#define LEAST_SHARE 0.2 /* of the workers' CPU, after taking the margin off */
#define LEAST_CORES 0.05
#define LEAST_BUSY (50 * PROF_MILLISECOND)
#define FELT_PER_REQUEST PROF_MILLISECOND

/* Below these there is little to win, however large the share. */
#define LEAST_PER_REQUEST (20 * MICROSECOND)
#define LEAST_HANDSHAKE_PER_REQUEST (50 * MICROSECOND)
#define LEAST_WAF_PER_REQUEST (100 * MICROSECOND) /* httpd's module costs some even when off */
#define LEAST_SCRIPT_PER_REQUEST (200 * MICROSECOND)

/* A choice of samples. With only `activity` set, it selects every sample of that activity. */
typedef struct {
    prof_activity activity;
    const char *const *frames;   /* patterns, one of which a function or its object must match */
    const prof_function *script; /* the innermost of the site's own script functions */
} selector;

typedef struct {
    int64_t ns;
    int64_t samples;
    int64_t requests; /* of all the locations that have any of it */
    uint32_t locations;

    /* The location that has the most. */
    prof_labels labels;
    int64_t location_ns;
    int64_t location_requests;
} cost;

static prof_profile *cpu_of(prof_diagnosis *diagnosis)
{
    return &diagnosis->evidence.profiles[PROF_SOURCE_CPU];
}

static const prof_summary *totals_of(const prof_diagnosis *diagnosis)
{
    return &diagnosis->evidence.summaries[PROF_SOURCE_CPU];
}

/* `is_wanted` has a flag for each function. */
static bool selects(const prof_profile *profile, const selector *which, const bool *is_wanted,
                    const prof_sample *sample)
{
    if (sample->labels.activity != which->activity) {
        return false;
    }
    if (which->script != NULL) {
        return prof_sample_script(profile, sample) == which->script;
    }
    for (uint32_t i = 0; which->frames != NULL && i < sample->depth; i++) {
        if (is_wanted[prof_profile_site(profile, sample->sites[i])->function]) {
            return true;
        }
    }
    return which->frames == NULL;
}

/* `by_location` holds nanoseconds, by server and location. */
static void add_locations(cost *sum, const prof_summary *totals, const prof_map *by_location)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&totals->locations, prof_label_total); i++) {
        const prof_label_total *row = &PROF_ITEMS(&totals->locations, prof_label_total)[i];
        const char *key[] = {row->labels.server, row->labels.location};
        uint32_t index = prof_map_find(by_location, key, sizeof(key));
        int64_t ns = index != PROF_NO_INDEX ? *(int64_t *)prof_map_value(by_location, index) : 0;

        sum->locations += ns > 0;
        sum->requests += ns > 0 ? row->requests : 0;
        if (ns > sum->location_ns) {
            sum->labels = row->labels;
            sum->location_ns = ns;
            sum->location_requests = row->requests;
        }
    }
}

static cost measure(prof_diagnosis *diagnosis, selector which)
{
    const prof_profile *profile = cpu_of(diagnosis);
    bool *is_wanted = prof_alloc(profile->functions.count, sizeof(*is_wanted));
    prof_map by_location = PROF_MAP_OF(int64_t);
    cost sum = {0};

    if (is_wanted == NULL) {
        diagnosis->texts.scratch.failed = true;
        return sum;
    }
    for (uint32_t i = 0; which.frames != NULL && i < profile->functions.count; i++) {
        const prof_function *function = prof_profile_function(profile, i);
        is_wanted[i] = prof_text_matches_any(which.frames, function->name) ||
                       prof_text_matches_any(which.frames, function->object_name);
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        const char *key[] = {sample->labels.server, sample->labels.location};
        int64_t *ns = selects(profile, &which, is_wanted, sample)
                          ? prof_map_slot(&by_location, key, sizeof(key), NULL)
                          : NULL;
        if (ns != NULL) {
            *ns += sample->amount.value;
            sum.ns += sample->amount.value;
            sum.samples += sample->amount.count;
        }
    }
    add_locations(&sum, totals_of(diagnosis), &by_location);
    diagnosis->texts.scratch.failed |= by_location.failed;
    prof_map_free(&by_location);
    prof_free(is_wanted);
    return sum;
}

/* Returns the part of `whole`, which is all of `activity`, that has one of `frames`. */
static double part_in(prof_diagnosis *diagnosis, const cost *whole, prof_activity activity,
                      const char *const *frames)
{
    return (double)measure(diagnosis, (selector){activity, frames, NULL}).ns / (double)whole->ns;
}

static bool matters(const prof_diagnosis *diagnosis, const cost *sum, int64_t least_per_request)
{
    const prof_summary *totals = totals_of(diagnosis);

    if (sum->samples < LEAST_SAMPLES || sum->ns <= 0) {
        return false;
    }
    double share = (double)sum->ns / (double)totals->total;
    double margin = PROF_MARGIN_ERRORS * sqrt(share * (1 - share) / (double)totals->samples);
    /* A cheap location with many requests must not hide a dear one. */
    int64_t each = sum->requests > 0 ? sum->ns / sum->requests : 0;
    if (sum->location_requests > 0 && sum->location_ns > sum->ns / 2) {
        each = sum->location_ns / sum->location_requests;
    }
    return share - margin >= LEAST_SHARE && (each == 0 || each >= least_per_request) &&
           (prof_evidence_cores(&diagnosis->evidence, sum->ns) >= LEAST_CORES ||
            each >= FELT_PER_REQUEST);
}

/* Completes `finding`, which has `what` and perhaps `advice`. `verb` agrees with its subject. */
static void report(prof_diagnosis *diagnosis, const prof_rule *rule, const cost *sum,
                   const char *verb, prof_finding finding)
{
    double total = (double)totals_of(diagnosis)->total;
    bool has_home = sum->location_ns > sum->ns / 2;
    int64_t requests = has_home ? sum->location_requests : sum->requests;
    prof_buffer amount = {0};

    finding.value = has_home ? sum->location_ns : sum->ns;
    finding.unit = PROF_UNIT_NANOSECONDS;
    finding.share = (double)finding.value / total;
    finding.source = PROF_SOURCE_CPU;
    /* The same share is worth half as much on a server that has CPU to spare. */
    finding.score = (double)sum->ns / total *
                    (1 + fmin(prof_evidence_cores(&diagnosis->evidence, (int64_t)total), 1)) / 2;

    prof_buffer_printf(&amount, "%s %.0f%% of the CPU", verb, 100 * finding.share);
    if (requests > 0) {
        prof_buffer_printf(&amount, ", %s a request",
                           prof_quantity_of(finding.value / requests, finding.unit).text);
    }
    if (has_home) {
        finding.server = sum->labels.server;
        finding.location = sum->labels.location;
    } else {
        prof_buffer_printf(&amount, ", across %" PRIu32 " locations", sum->locations);
    }
    if ((double)(sum->ns - finding.value) >= total / 100) {
        prof_buffer_printf(&amount, ", and %.0f%% more elsewhere",
                           100 * (double)(sum->ns - finding.value) / total);
    }
    finding.amount = prof_buffer_text(&amount);
    prof_add_finding(diagnosis, rule, finding);
    diagnosis->texts.scratch.failed |= amount.failed;
    prof_buffer_free(&amount);
}

static const char *pick(const prof_diagnosis *diagnosis, const char *nginx, const char *httpd)
{
    return diagnosis->evidence.is_nginx ? nginx : httpd;
}

/* Tells whether any request was seen waiting for a handshake, which can only be an upstream's. */
static bool awaits_handshakes(const prof_diagnosis *diagnosis, const prof_labels *labels)
{
    const prof_profile *latency = &diagnosis->evidence.profiles[PROF_SOURCE_LATENCY];

    for (size_t i = 0; i < prof_profile_sample_count(latency); i++) {
        const prof_sample *sample = prof_profile_sample(latency, i);

        if (strcmp(prof_sample_leaf(latency, sample)->name, "TLS handshake") == 0 &&
            strcmp(sample->labels.location, labels->location) == 0) {
            return true;
        }
    }
    return false;
}

/*
 * Only a full handshake signs or verifies, and only its server must sign. nginx resumes an
 * upstream's handshake from the event loop, so there no frame tells it from a client's.
 */
void prof_check_handshakes(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_activity activity = PROF_ACTIVITY_TLS_HANDSHAKE;
    cost sum = measure(diagnosis, (selector){.activity = activity});
    prof_finding finding = {.what = "TLS handshakes",
                            .advice = pick(diagnosis, rule->nginx, rule->httpd)};

    if (!matters(diagnosis, &sum, LEAST_HANDSHAKE_PER_REQUEST)) {
        return;
    }
    double signing = part_in(diagnosis, &sum, activity,
                             PROF_PATTERNS("RSA_sign", "RSA_private_*", "ECDSA_*sign*",
                                           "EVP_DigestSign*", "EVP_PKEY_decrypt"));
    double verifying = part_in(diagnosis, &sum, activity,
                               PROF_PATTERNS("d2i_X509*", "X509_verify*", "EVP_DigestVerify*"));
    if (signing + verifying >= 0.1) {
        finding.what = "Full TLS handshakes";
    }
    if (part_in(diagnosis, &sum, activity, PROF_PATTERNS("*mod_proxy*")) > 0.5 ||
        (signing < 0.01 && (verifying >= 0.1 || awaits_handshakes(diagnosis, &sum.labels)))) {
        finding.advice =
            pick(diagnosis,
                 "Keep the connections to the upstream: keepalive in its upstream "
                 "block, proxy_http_version 1.1 and proxy_set_header Connection \"\", "
                 "beside the other proxy_set_header lines. Leave proxy_ssl_session_reuse on.",
                 "Keep the connections to the backend: name it in ProxyPass, without "
                 "disablereuse=On or proxy-nokeepalive.");
    } else if (part_in(diagnosis, &sum, activity, PROF_PATTERNS("ECDH_compute_key")) >= 0.25) {
        finding.advice = prof_diagnosis_printf(
            diagnosis, "%s Much of it is the key exchange: put X25519 first in %s.", finding.advice,
            pick(diagnosis, "ssl_ecdh_curve", "SSLOpenSSLConfCmd Curves"));
    }
    report(diagnosis, rule, &sum, "take", finding);
}

void prof_check_compression(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const struct {
        const char *const *frames;
        const char *what;
        const char *nginx;
        const char *httpd;
    } others[] = {
        {PROF_PATTERNS("inflate"), "Decompression",
         "Store or fetch an uncompressed copy for clients that take no gzip, in place of gunzip.",
         "Have the backend send it uncompressed (RequestHeader unset Accept-Encoding), in place "
         "of the INFLATE filter."},
        {PROF_PATTERNS("*brotli*", "Brotli*"), "Brotli",
         "Lower brotli_comp_level, or compress ahead of time with brotli_static.",
         "Lower BrotliCompressionQuality, or serve .br files that were compressed ahead of time."},
        {PROF_PATTERNS("*zstd*", "ZSTD_*"), "zstd",
         "Lower zstd_comp_level, or compress ahead of time with zstd_static.",
         "Lower its level, or serve files that were compressed ahead of time."},
    };
    const prof_activity activity = PROF_ACTIVITY_COMPRESSION;
    cost sum = measure(diagnosis, (selector){.activity = activity});
    prof_finding finding = {.what = "gzip"};
    double largest = 0;
    double rest = 1;

    if (!matters(diagnosis, &sum, LEAST_PER_REQUEST)) {
        return;
    }
    for (size_t i = 0; i < PROF_COUNT_OF(others); i++) {
        double part = part_in(diagnosis, &sum, activity, others[i].frames);

        rest -= part;
        if (part > largest && part > 0.5) {
            largest = part;
            finding.what = others[i].what;
            finding.advice = pick(diagnosis, others[i].nginx, others[i].httpd);
        }
    }
    if (fmax(rest, largest) < 0.9) {
        finding.what = "Compression";
    }
    report(diagnosis, rule, &sum, "takes", finding);
}

void prof_check_regex(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const struct {
        const char *const *frames;
        const char *what;
        const char *advice;
        bool is_nginx;
    } users[] = {
        {PROF_PATTERNS("ngx_http_map_find"), "Regular expressions of a map",
         "Use exact keys in the map, or hostnames, and put the most used expressions first.", true},
        {PROF_PATTERNS("ngx_http_script_regex_*"), "Regular expressions of rewrite and if",
         "Replace long lists of rewrite or if with a map of exact keys or with exact locations, "
         "and anchor the rest with ^.",
         true},
        {PROF_PATTERNS("ngx_http_core_find_config_phase", "ngx_http_core_find_location"),
         "Regex locations tried for requests",
         "Give the busy paths a location = or ^~, which skips the regex locations, and put the "
         "most used of those first. It also skips those that deny access or run scripts, so nest "
         "any that the path needs.",
         true},
        {PROF_PATTERNS("mod_rewrite*"), "Rewrite rules",
         "Replace long lists of RewriteRule with a RewriteMap, let the busy paths leave first with "
         "RewriteRule ^/path - [L] (after any rule that forbids), and anchor the rest with ^.",
         false},
    };
    const prof_activity activity = PROF_ACTIVITY_REGEX;
    cost sum = measure(diagnosis, (selector){.activity = activity});
    prof_finding finding = {.what = "Regular expressions",
                            .advice = pick(diagnosis, rule->nginx, rule->httpd)};

    if (!matters(diagnosis, &sum, LEAST_PER_REQUEST)) {
        return;
    }
    for (size_t i = 0; i < PROF_COUNT_OF(users); i++) {
        double part = users[i].is_nginx == diagnosis->evidence.is_nginx
                          ? part_in(diagnosis, &sum, activity, users[i].frames)
                          : 0;
        if (part > 0.5) {
            finding.what = part >= 0.9 ? users[i].what : finding.what;
            finding.advice = users[i].advice;
            break;
        }
    }
    if (diagnosis->evidence.is_nginx &&
        part_in(diagnosis, &sum, activity, PROF_PATTERNS("[jit*", "pcre*_jit_*")) == 0) {
        finding.advice = prof_diagnosis_printf(diagnosis, "%s Set pcre_jit on in the main context.",
                                               finding.advice);
    }
    report(diagnosis, rule, &sum, "take", finding);
}

void prof_check_password_hashing(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const char *const *hashes = PROF_PATTERNS("ngx_crypt*", "ngx_libc_crypt", "ngx_md5_*",
                                              "libcrypt.so*", "apr_password_validate", "apr_md5_*");
    cost sum = measure(diagnosis, (selector){PROF_ACTIVITY_AUTH, hashes, NULL});

    if (matters(diagnosis, &sum, LEAST_PER_REQUEST)) {
        report(diagnosis, rule, &sum, "takes", (prof_finding){.what = "Password hashing"});
    }
}

void prof_check_htaccess(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const char *const *readers = PROF_PATTERNS("ap_parse_htaccess", "ap_run_open_htaccess");
    cost sum = measure(diagnosis, (selector){PROF_ACTIVITY_CONFIGURATION, readers, NULL});

    if (matters(diagnosis, &sum, LEAST_PER_REQUEST)) {
        report(diagnosis, rule, &sum, "takes", (prof_finding){.what = "Reading .htaccess files"});
    }
}

void prof_check_waf(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const char *const *modules = PROF_PATTERNS("*modsecurity*", "*mod_security*");
    cost sum = measure(diagnosis, (selector){PROF_ACTIVITY_WAF, modules, NULL});

    if (matters(diagnosis, &sum, LEAST_WAF_PER_REQUEST)) {
        report(diagnosis, rule, &sum, "takes", (prof_finding){.what = "ModSecurity"});
    }
}

/* Returns the script function that is innermost for the longest, or NULL. */
static const prof_function *find_hottest(prof_diagnosis *diagnosis)
{
    const prof_profile *profile = cpu_of(diagnosis);
    int64_t *ns = prof_alloc(profile->functions.count, sizeof(*ns));
    uint32_t hottest = PROF_NO_INDEX;

    diagnosis->texts.scratch.failed |= ns == NULL;
    for (size_t i = 0; ns != NULL && i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        uint32_t place = prof_find_own_script(profile, sample->sites, sample->depth);

        if (place < sample->depth && sample->labels.activity == PROF_ACTIVITY_SCRIPT) {
            uint32_t script = prof_profile_site(profile, sample->sites[place])->function;

            ns[script] += sample->amount.value;
            hottest = hottest == PROF_NO_INDEX || ns[script] > ns[hottest] ? script : hottest;
        }
    }
    prof_free(ns);
    return hottest != PROF_NO_INDEX ? prof_profile_function(profile, hottest) : NULL;
}

/* Returns a sentence on the busiest line of `script`, and a space; or nothing. */
static const char *busiest_line(prof_diagnosis *diagnosis, const prof_function *script)
{
    const prof_buffer *lines = &totals_of(diagnosis)->script_lines;

    for (size_t i = 0; i < PROF_ITEM_COUNT(lines, prof_script_line_total); i++) {
        const prof_script_line *at = &PROF_ITEMS(lines, prof_script_line_total)[i].at;

        if (prof_profile_function(cpu_of(diagnosis), at->function) == script) {
            return at->line == 0
                       ? ""
                       : prof_diagnosis_printf(diagnosis, "Start at line %" PRIu32 " of %s%s%s. ",
                                               at->line, prof_short_path(script->file),
                                               at->callee != NULL ? ", which calls " : "",
                                               at->callee != NULL ? at->callee : "");
        }
    }
    return "";
}

void prof_check_script_function(prof_diagnosis *diagnosis, const prof_rule *rule)
{
    const prof_function *hottest = find_hottest(diagnosis);
    cost sum = measure(diagnosis, (selector){PROF_ACTIVITY_SCRIPT, NULL, hottest});

    if (!matters(diagnosis, &sum, LEAST_SCRIPT_PER_REQUEST)) {
        return;
    }
    if (hottest == NULL) {
        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts,
                          "Scripts take %.0f%% of the CPU, but none of their functions could be "
                          "seen. Not checked: %s. /status lists the runtimes that can be read.",
                          100 * (double)sum.ns / (double)totals_of(diagnosis)->total, rule->name);
        return;
    }
    report(diagnosis, rule, &sum, "takes",
           (prof_finding){
               .what = prof_diagnosis_printf(diagnosis, "The function %s", hottest->name),
               .advice = prof_diagnosis_printf(diagnosis, "%s%s", busiest_line(diagnosis, hottest),
                                               pick(diagnosis, rule->nginx, rule->httpd)),
           });
}

void prof_note_cpu_limits(prof_diagnosis *diagnosis)
{
    const prof_summary *totals = totals_of(diagnosis);
    const prof_code_total *libraries = PROF_ITEMS(&totals->libraries, prof_code_total);
    double total = (double)totals->total;
    int64_t recording_ns = prof_evidence_recording_ns(&diagnosis->evidence);
    int64_t work_ns = totals->total - recording_ns;

    if (prof_evidence_cores(&diagnosis->evidence, work_ns) < LEAST_CORES || work_ns < LEAST_BUSY) {
        return;
    }
    if (totals->samples < LEAST_SAMPLES) {
        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts,
                          "Too few samples of CPU to judge where it went: %" PRId64
                          ". Ask for more seconds.",
                          totals->samples);
        return;
    }
    if (totals->unsampled_total - recording_ns > work_ns / 2) {
        diagnosis->is_partial = true;
        prof_profile_note(&diagnosis->texts,
                          "%.0f%% of the CPU could not be sampled, so no rule saw it.",
                          100 * (double)totals->unsampled_total / total);
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&totals->libraries, prof_code_total); i++) {
        if (prof_text_matches("*_profiler*.so", libraries[i].name) &&
            libraries[i].total >= totals->total / 10) {
            prof_profile_note(&diagnosis->texts, "Recording took about %.0f%% of this CPU itself.",
                              100 * (double)libraries[i].total / total);
        }
    }
}
