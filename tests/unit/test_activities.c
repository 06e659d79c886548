/* Which activity a stack belongs to, and how text shows what has no name or no samples. */
#include "support/unit.h"

#include <string.h>

#include "base/memory.h"
#include "support/sketch.h"

#define NGINX "main;ngx_process_events_and_timers;ngx_http_core_run_phases;"
#define GZIP NGINX "ngx_http_output_filter;[ngx_http_gzip_filter_module: body filter];"
#define HTTPD "libc.so.6!start_thread;ap_run_process_connection;"
#define SSL_HOOK HTTPD "[mod_ssl: process_connection hook];[mod_ssl: ssl/tls filter input filter];"
#define SSL_WRITE "libssl.so.3!SSL_write;libssl.so.3!inner;"

static const struct {
    const char *activity;
    const char *stack;
} cases[] = {
    {"compression", GZIP "libz.so.1!deflate;libc.so.6!malloc"},
    {"compression", NGINX "ngx_http_gzip_body_filter;ngx_palloc"},
    {"file", NGINX "[ngx_http_gzip_static_module: content handler];libc.so.6!open"},
    {"network", GZIP "ngx_http_write_filter;ngx_writev;libc.so.6!writev"},
    {"http", GZIP "[ngx_http_chunked_filter_module: body filter];ngx_sprintf"},
    {"tls", GZIP "ngx_http_write_filter;" SSL_WRITE "libcrypto.so.3!EVP_EncryptUpdate"},
    {"network", NGINX SSL_WRITE "libcrypto.so.3!BIO_write;libc.so.6!write"},
    {"tls", HTTPD "mod_deflate.so!x;[mod_ssl: ssl/tls filter output filter];libc.so.6!memcpy"},
    {"tls-handshake", "main;ngx_ssl_handshake;libcrypto.so.3!BIO_write;libc.so.6!write"},
    {"tls-handshake", SSL_HOOK "libssl.so.3!inner;ap_core_input_filter;apr_socket_recv"},
    {"tls", SSL_HOOK "libssl.so.3!SSL_get_ex_data"},
    {"tls-handshake", HTTPD "mod_proxy.so!x;libssl.so.3!inner;libcrypto.so.3!EVP_PKEY_derive"},
    {"tls-handshake", HTTPD "mod_proxy.so!x;libssl.so.3!inner;libcrypto.so.3!ECDH_compute_key"},
    {"script", NGINX "lua|jwt.lua|sign|1|2;libcrypto.so.3!EVP_DigestSignFinal"},
    {"script", NGINX "lua|a.lua|f|1|2;libpcre2-8.so.0!pcre2_match_8"},
    {"logging", NGINX "lua|a.lua|f|1|2;ngx_log_error_core;libc.so.6!write"},
    {"network", NGINX "lua|a.lua|f|1|2;ngx_http_output_filter;ngx_writev"},
    {"regex", NGINX "ngx_http_core_find_config_phase;ngx_http_regex_exec;[jit: PCRE]"},
    {"configuration", NGINX "ngx_http_core_find_config_phase;ngx_filename_cmp"},
    {"configuration", HTTPD "ap_parse_htaccess;mod_rewrite.so!x;libpcre2-8.so.0!pcre2_compile_8"},
    {"file", HTTPD "ap_directory_walk;ap_run_dirwalk_stat;libapr-1.so.0!apr_stat"},
    {"waf", HTTPD "mod_security2.so!x;libpcre2-8.so.0!pcre2_match_8"},
    {"auth", HTTPD "ap_run_check_user_id;mod_authn_file.so!x;libcrypt.so.1!crypt_r"},
    {"logging", NGINX "[ngx_http_log_module: log handler];[http: variable handler];ngx_pnalloc"},
    {"memory", NGINX "ngx_http_free_request;ngx_destroy_pool;libc.so.6!free"},
    {"network", "main;ngx_process_events_and_timers;libc.so.6!epoll_wait"},
    {"http", NGINX "ngx_http_parse_uri;libc.so.6!memchr"},
    {"other", NGINX "libgd.so.3!gdImageScale;libc.so.6!memcpy"},
    {"other", "[lost]"},
};

static const char *activity_of(prof_profile *profile, size_t sample)
{
    assert_true(prof_assign_activities(profile));
    return prof_activity_names[prof_profile_sample(profile, sample)->labels.activity];
}

SKETCH_TEST(work_belongs_to_what_it_was_done_for)
{
    for (size_t i = 0; i < PROF_COUNT_OF(cases); i++) {
        sketch_add(profile, cases[i].stack, 1);
        if (strcmp(activity_of(profile, i), cases[i].activity) != 0) {
            fail_msg("%s is %s, not %s", cases[i].stack, activity_of(profile, i),
                     cases[i].activity);
        }
    }
}

SKETCH_TEST(memory_belongs_to_the_allocators_caller)
{
    profile->event = PROF_EVENT_HEAP;
    sketch_add(profile, NGINX "ngx_http_create_request;ngx_palloc;libc.so.6!malloc", 1);
    assert_string_equal(activity_of(profile, 0), "http");
}

SKETCH_TEST(hiding_frames_changes_no_activity)
{
    prof_view view = {
        .groups = {PROF_GROUP_ACTIVITY}, .group_count = 1, .frames = PROF_FRAMES_SCRIPT};

    sketch_add(profile, GZIP "libz.so.1!deflate", 3);
    sketch_add_requests(profile, "/", 10);
    sketch_assert_contains(sketch_show(sketch, prof_render_text, view),
                           "100.0%   30.0 ms        10   3.00 ms  compression\n");
}

SKETCH_TEST(an_unnamed_function_names_its_heaviest_caller)
{
    sketch_add(profile, "main;libz.so.1!inflate;libz.so.1!0x2", 1);
    sketch_add(profile, "main;libz.so.1!deflate;libz.so.1!0x1;libz.so.1!0x2", 9);
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        prof_function *function = prof_profile_function(profile, i);
        function->naming = function->name[0] == '0' ? PROF_NAMED_BY_OFFSET : function->naming;
    }
    const char *text = sketch_show(sketch, prof_render_text, (prof_view){0});
    sketch_assert_contains(text, "  0x1 in deflate\n");
    sketch_assert_contains(text, "  0x2 in deflate and others\n");
    assert_null(strstr(text, "main"));
}

SKETCH_TEST(an_idle_worker_is_counted_unless_its_cpu_was_missed)
{
    for (int32_t pid = 101; pid <= 104; pid++) {
        sketch_add_labelled(profile, "main", pid == 101, sketch_labels(profile, NULL, NULL, pid));
    }
    PROF_ITEMS(&profile->workers, prof_worker)[2].kernel_cpu_ns = PROF_SECOND;
    const char *text = sketch_show(sketch, prof_render_text, (prof_view){0});
    sketch_assert_contains(text, "WORKER (and 2 with no samples)\n");
    sketch_assert_contains(text, "1.00 s  103\n");
    assert_null(strstr(text, "102"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SKETCH_CASE(work_belongs_to_what_it_was_done_for),
        SKETCH_CASE(memory_belongs_to_the_allocators_caller),
        SKETCH_CASE(hiding_frames_changes_no_activity),
        SKETCH_CASE(an_unnamed_function_names_its_heaviest_caller),
        SKETCH_CASE(an_idle_worker_is_counted_unless_its_cpu_was_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
