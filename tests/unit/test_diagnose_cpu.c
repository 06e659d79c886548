/* When the CPU's samples make a finding, and what it says. */
#include "support/unit.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "diagnose/diagnosis.h"
#include "profile/places.h"
#include "support/sketch.h"

#define PHASES "main;ngx_http_core_run_phases;"
#define SEND PHASES "ngx_writev;libc.so.6!writev"
#define GZIP PHASES "ngx_http_gzip_body_filter;libz.so.1!deflate"
#define BROTLI PHASES "libbrotlienc.so.1!BrotliEncoderCompressStream"
#define MAP PHASES "ngx_http_map_find;ngx_http_regex_exec;"
#define HANDSHAKE "main;ngx_ssl_handshake;libcrypto.so.3!"

static prof_recordings recordings;
static prof_diagnosis diagnosis;
static prof_buffer out;
static prof_profile *const cpu = &diagnosis.evidence.profiles[PROF_SOURCE_CPU];

/* Ten seconds of nginx, of which only the CPU was recorded. */
static int setup(void **state)
{
    (void)state;
    diagnosis = (prof_diagnosis){
        .base_url = "http://localhost/p",
        .evidence = {.recordings = &recordings,
                     .sources = PROF_SOURCE_BIT(CPU),
                     .is_nginx = true,
                     .duration_ns = 10 * PROF_SECOND},
    };
    prof_profile_init(&diagnosis.texts);
    sketch_init(cpu);
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    prof_diagnosis_free(&diagnosis);
    prof_buffer_free(&out);
    return 0;
}

static void add(const char *location, const char *stack, int64_t samples, int64_t requests)
{
    sketch_add_labelled(cpu, stack, samples, sketch_labels(cpu, "example.org", location, 101));
    sketch_add_requests(cpu, location, requests);
}

static size_t judge(void)
{
    assert_true(prof_assign_activities(cpu));
    assert_true(
        prof_summary_build(&diagnosis.evidence.summaries[PROF_SOURCE_CPU], cpu, &(prof_view){0}));
    assert_true(prof_diagnosis_judge(&diagnosis));
    assert_true(prof_diagnosis_write_json(&diagnosis, &out));
    return PROF_ITEM_COUNT(&diagnosis.findings, prof_finding);
}

static const prof_finding *finding(size_t rank)
{
    return &PROF_ITEMS(&diagnosis.findings, prof_finding)[rank];
}

TEST(a_finding_says_what_where_and_how_much)
{
    prof_profile *texts = &diagnosis.texts;

    *PROF_PUSH(&diagnosis.places, prof_place) = (prof_place){
        prof_profile_text(texts, "~ ^/a'b"), "", prof_profile_text(texts, "/etc/site.conf"), 41};
    add("~ ^/a'b", GZIP, 430, 448);
    add("/", SEND, 570, 90000);
    assert_int_equal(judge(), 1);
    assert_string_equal(finding(0)->summary,
                        "gzip in ~ ^/a'b (site.conf:41) takes 43% of the CPU, 9.60 ms a request.");
    assert_string_equal(finding(0)->url, "http://localhost/p/profiles/7?format=text"
                                         "&server=example.org&location=%7E%20%5E/a%27b");
    assert_int_equal(diagnosis.cited, PROF_SOURCE_BIT(CPU));
}

TEST(only_a_large_share_beyond_chance_that_matters_is_found)
{
    static const struct {
        int64_t gzip, rest, requests;
        size_t findings;
    } cases[] = {
        {300, 700, 1000, 1},   /* 3 ms a request */
        {150, 850, 1000, 0},   /* a small share */
        {30, 70, 100, 0},      /* the first share, within chance */
        {19, 0, 10, 0},        /* few samples */
        {300, 700, 300000, 0}, /* 10 us a request */
        {40, 0, 1000, 0},      /* 4% of a core, and 0.4 ms a request */
        {40, 0, 100, 1},       /* the same, but 4 ms a request */
        {300, 0, 0, 1},        /* one long download */
    };

    for (size_t i = 0; i < PROF_COUNT_OF(cases); i++) {
        add("/", GZIP, cases[i].gzip, cases[i].requests);
        add("/", SEND, cases[i].rest, 0);
        if (judge() != cases[i].findings) {
            fail_msg("case %zu: %s", i, out.data);
        }
        teardown(NULL);
        setup(NULL);
    }
}

TEST(modsecurity_is_found_for_its_rules_and_not_for_being_loaded)
{
    const char *stack = "main;ap_run_fixups;mod_security2.so!hook_request_late";

    diagnosis.evidence.is_nginx = false;
    add("/", stack, 400, 80000); /* 50 us a request */
    assert_int_equal(judge(), 0);
    teardown(NULL);
    setup(NULL);

    diagnosis.evidence.is_nginx = false;
    add("/", stack, 400, 20000);
    assert_int_equal(judge(), 1);
    assert_non_null(strstr(finding(0)->advice, "SecRuleInheritance Off"));
}

TEST(the_larger_share_comes_first)
{
    add("/a", GZIP, 300, 100);
    add("/b", MAP "[jit: PCRE]", 600, 100);
    assert_int_equal(judge(), 2);
    assert_string_equal(finding(0)->what, "Regular expressions of a map");
    assert_null(strstr(finding(0)->advice, "pcre_jit"));
    assert_string_equal(finding(1)->what, "gzip");
}

TEST(a_cost_in_many_locations_is_of_none)
{
    add("/a", BROTLI, 200, 100);
    add("/b", BROTLI, 200, 100);
    add("/c", BROTLI, 200, 100);
    add("/", SEND, 400, 9000);
    assert_int_equal(judge(), 1);
    assert_string_equal(finding(0)->summary,
                        "Brotli takes 60% of the CPU, 20.0 ms a request, across 3 locations.");
    sketch_assert_contains(finding(0)->advice, "brotli_comp_level");
}

TEST(interpreted_expressions_are_told_of_the_compiler)
{
    add("/", MAP "libpcre2-8.so.0!pcre2_match_8", 600, 100);
    assert_int_equal(judge(), 1);
    sketch_assert_contains(finding(0)->advice, "pcre_jit on");
}

TEST(handshakes_that_sign_nothing_are_not_called_full)
{
    add("/", HANDSHAKE "EVP_PKEY_derive", 600, 10000);
    assert_int_equal(judge(), 1);
    assert_string_equal(finding(0)->what, "TLS handshakes");
}

TEST(handshakes_that_only_verify_are_an_upstreams)
{
    add("/", HANDSHAKE "EVP_PKEY_derive", 300, 10000);
    add("/", HANDSHAKE "d2i_X509", 300, 0);
    assert_int_equal(judge(), 1);
    sketch_assert_contains(finding(0)->advice, "upstream block");
}

TEST(resumed_handshakes_that_requests_wait_for_are_an_upstreams)
{
    prof_profile *latency = &diagnosis.evidence.profiles[PROF_SOURCE_LATENCY];

    sketch_init(latency);
    sketch_add(latency, "upstream 127.0.0.1:443;TLS handshake", 1);
    add("/", HANDSHAKE "EVP_PKEY_derive", 600, 10000);
    assert_int_equal(judge(), 1);
    sketch_assert_contains(finding(0)->advice, "upstream block");
}

TEST(a_slow_curve_is_named)
{
    add("/", HANDSHAKE "ECDH_compute_key", 600, 1000);
    assert_int_equal(judge(), 1);
    sketch_assert_contains(finding(0)->advice, "X25519 first in ssl_ecdh_curve.");
}

TEST(a_handshake_for_a_hundred_requests_is_ordinary)
{
    add("/", HANDSHAKE "RSA_sign", 400, 200000);
    add("/", SEND, 600, 0);
    assert_int_equal(judge(), 0);
}

TEST(access_checks_that_hash_nothing_are_not_called_hashing)
{
    add("/", PHASES "ngx_http_auth_request_handler", 600, 1000);
    assert_int_equal(judge(), 0);
}

TEST(a_script_is_charged_to_its_innermost_function)
{
    char stack[128];

    for (int i = 1; i <= 10; i++) {
        snprintf(stack, sizeof(stack), PHASES "lua|/app.lua|route|1|2;lua|/app.lua|f%d|%d0|%d1", i,
                 i, i);
        add("/", stack, 90, 100);
    }
    assert_int_equal(judge(), 0);
}

TEST(scripts_that_show_no_function_are_a_note)
{
    add("/", PHASES "njs_vm_call", 900, 1000);
    assert_int_equal(judge(), 0);
    sketch_assert_contains(out.data, "Scripts take 100% of the CPU, but none of their functions");
}

TEST(a_busy_moment_is_too_short_to_be_called_healthy)
{
    diagnosis.evidence.duration_ns = PROF_SECOND / 10;
    add("/", GZIP, 10, 10);
    assert_int_equal(judge(), 0);
    assert_true(diagnosis.is_partial);
    sketch_assert_contains(out.data, "Too few samples of CPU to judge where it went: 10.");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_finding_says_what_where_and_how_much),
        CASE(only_a_large_share_beyond_chance_that_matters_is_found),
        CASE(modsecurity_is_found_for_its_rules_and_not_for_being_loaded),
        CASE(the_larger_share_comes_first),
        CASE(a_cost_in_many_locations_is_of_none),
        CASE(interpreted_expressions_are_told_of_the_compiler),
        CASE(handshakes_that_sign_nothing_are_not_called_full),
        CASE(handshakes_that_only_verify_are_an_upstreams),
        CASE(resumed_handshakes_that_requests_wait_for_are_an_upstreams),
        CASE(a_slow_curve_is_named),
        CASE(a_handshake_for_a_hundred_requests_is_ordinary),
        CASE(access_checks_that_hash_nothing_are_not_called_hashing),
        CASE(a_script_is_charged_to_its_innermost_function),
        CASE(scripts_that_show_no_function_are_a_note),
        CASE(a_busy_moment_is_too_short_to_be_called_healthy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
