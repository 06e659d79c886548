/*
 * A stack is read from its leaf to the first hand-off, where a server passes the request to the
 * next module: what that module does is not its caller's work. Among those frames the strongest
 * rule decides, and among equals the innermost.
 */
#include "profile/activity.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

const char *const prof_activity_names[PROF_ACTIVITY_END] = {
    "other", "tls-handshake", "tls",     "compression", "regex",   "script", "waf",
    "auth",  "configuration", "logging", "file",        "network", "memory", "http",
};

typedef enum {
    SILENT,    /* says nothing, like libc */
    ABOVE_TLS, /* counts only if it called the TLS library's inner functions */
    BELOW_TLS, /* counts only if the TLS library called it */
    GENERAL,   /* a whole server or library */
    ALLOCATOR, /* works for any caller that has a stronger rule */
    TOOL,      /* works for an owner, if it has one: a regex in a WAF's rule is the WAF's */
    OWNER,
} strength;

typedef struct {
    prof_activity activity;
    strength strength;
    const char *const *patterns;
} rule;

#define PATTERNS PROF_PATTERNS

/*
 * The first rule that matches a function's name or its object's is that function's. `*` is any
 * text. A name's leading brackets and underscores are skipped, so "mod_ssl*" matches the role
 * "[mod_ssl: ...]" as well as the object. Each rule must work with exported names and roles alone.
 */
static const rule rules[] = {
    {PROF_ACTIVITY_TLS_HANDSHAKE, OWNER,
     PATTERNS("ngx_ssl_handshake", "ngx_ssl_create_connection", "SSL_do_handshake", "SSL_accept",
              "SSL_connect", "SSL_new", "gnutls_handshake")},
    /*
     * SSL_accept and its like end in a tail call, so only these show a handshake in httpd. Its
     * event MPM runs the hook for every request.
     */
    {PROF_ACTIVITY_TLS_HANDSHAKE, ABOVE_TLS,
     PATTERNS("mod_ssl: process_connection*", "ssl_hook_process_connection")},
    {PROF_ACTIVITY_TLS_HANDSHAKE, BELOW_TLS,
     PATTERNS("EVP_PKEY_*", "EVP_DigestSign*", "EVP_DigestVerify*", "X509_verify_cert", "d2i_X509*",
              "ASN1_item_d2i*", "ECDH_compute_key")},
    {PROF_ACTIVITY_WAF, OWNER,
     PATTERNS("libmodsecurity*", "mod_security*", "modsecurity::*", "ngx_http_modsecurity*",
              "ngx_http_naxsi*", "libcoraza*", "ngx_http_coraza*")},
    {PROF_ACTIVITY_CONFIGURATION, OWNER,
     PATTERNS("ap_parse_htaccess", "ap_run_open_htaccess", "ngx_init_cycle")},
    {PROF_ACTIVITY_AUTH, OWNER,
     PATTERNS("ngx_http_auth_*", "ngx_crypt", "ngx_libc_crypt", "mod_auth*", "mod_ldap*",
              "apr_password_validate")},
    {PROF_ACTIVITY_LOGGING, OWNER,
     PATTERNS("ngx_http_log_*", "ngx_stream_log_*", "ngx_log_error_core", "ngx_syslog_*",
              "mod_log*", "apache2: log_transaction*", "httpd: log_transaction*",
              "ap_run_log_transaction", "multi_log_transaction", "ap_log_*")},
    {PROF_ACTIVITY_SCRIPT, OWNER,
     PATTERNS("jit: LuaJIT]", "jit: PHP]", "script frames unreadable]", "libluajit*", "liblua*",
              "ngx_http_lua_*", "ngx_stream_lua_*", "mod_lua*", "libphp*", "ngx_http_js_*",
              "ngx_stream_js_*", "njs_*", "mod_wsgi*", "libpython*", "mod_perl*", "libperl*",
              "ngx_http_perl_*")},
    /* Not gzip_static, which only opens files. */
    {PROF_ACTIVITY_COMPRESSION, OWNER,
     PATTERNS("ngx_http_gzip_*filter*", "ngx_http_gunzip_*", "ngx_http_brotli_*filter*",
              "ngx_http_zstd_*filter*", "mod_deflate*", "mod_brotli*")},
    {PROF_ACTIVITY_COMPRESSION, TOOL,
     PATTERNS("libz.so*", "libz-ng*", "libbrotli*", "libzstd*", "deflate", "inflate")},
    {PROF_ACTIVITY_REGEX, TOOL,
     PATTERNS("jit: PCRE]", "libpcre*", "pcre*", "ngx_regex_*", "ngx_http_regex_*",
              "ngx_http_script_regex_*", "ap_regexec*", "ap_regcomp", "ap_pregsub*",
              "mod_rewrite*")},
    {PROF_ACTIVITY_NETWORK, TOOL,
     PATTERNS("ngx_unix_*", "ngx_udp_*", "ngx_readv_chain", "ngx_writev*", "ngx_linux_sendfile*",
              "ngx_event_connect_peer", "ngx_close_connection", "ngx_tcp_*", "ngx_resolve_*",
              "apr_socket_*", "apr_sockaddr_*", "apr_poll*", "ap_unixd_accept",
              "ap_*lingering_close", "BIO_read", "BIO_write", "accept", "accept4", "connect",
              "socket", "shutdown", "setsockopt", "getsockname", "recv", "recvfrom", "recvmsg",
              "send", "sendto", "sendmsg", "sendfile*", "epoll_*", "poll", "getaddrinfo")},
    {PROF_ACTIVITY_TLS, TOOL,
     PATTERNS("libssl.so*", "libgnutls*", "SSL_*", "ngx_ssl_*", "ngx_quic_encrypt",
              "ngx_quic_decrypt", "mod_ssl*", "mod_gnutls*")},
    {PROF_ACTIVITY_FILE, TOOL,
     PATTERNS("ngx_open_cached_file", "ngx_read_file", "ngx_write_file", "ngx_write_chain_to_*",
              "ngx_create_temp_file", "ngx_ext_rename_file", "ngx_pool_*_file", "apr_file_*",
              "apr_dir_*", "apr_mmap_*", "apr_stat", "open", "open64", "openat*", "stat", "stat64",
              "lstat*", "fstat*", "pread*", "pwrite*", "readdir*", "unlink", "rename")},
    {PROF_ACTIVITY_CONFIGURATION, TOOL,
     PATTERNS("ngx_http_core_find_config_phase", "ap_directory_walk", "ap_location_walk",
              "ap_file_walk", "ap_if_walk", "ap_merge_per_dir_configs")},
    {PROF_ACTIVITY_MEMORY, ALLOCATOR,
     PATTERNS("malloc", "calloc", "realloc", "free", "cfree", "posix_memalign", "mmap", "mmap64",
              "munmap", "madvise", "brk", "operator new*", "operator delete*", "libjemalloc*",
              "libtcmalloc*", "ngx_*alloc", "ngx_*_pool", "ngx_slab_*", "apr_palloc",
              "apr_pool_create*", "apr_pool_clear", "apr_pool_destroy", "apr_allocator_*",
              "apr_bucket_alloc*", "apr_bucket_free")},
    {PROF_ACTIVITY_NETWORK, GENERAL,
     PATTERNS("ngx_event_accept", "ngx_event_recvmsg", "ngx_process_events_and_timers",
              "ngx_epoll_*", "event: process events]", "ngx_stream_*", "mod_mpm_*", "ap_queue_*")},
    {PROF_ACTIVITY_OTHER, SILENT,
     PATTERNS("libc.so*", "libc-*", "libm.so*", "libpthread*", "libstdc++*", "libgcc*", "libapr*",
              "libasan*")},
    {PROF_ACTIVITY_HTTP, GENERAL, PATTERNS("libnghttp*")},
    {PROF_ACTIVITY_OTHER, GENERAL,
     PATTERNS("lib*.so*", "jit]", "ngx_http_profiler_*", "mod_profiler*")},
    {PROF_ACTIVITY_HTTP, GENERAL,
     PATTERNS("ngx_http_*", "ngx_quic_*", "ngx_event_pipe*", "http: *", "upstream: *",
              "event: handler]", "ap_*", "mod_*")},
};

/* Filters, phases and hooks. Many, since a tail call takes any one of them off the stack. */
static const char *const *const hand_offs = PATTERNS(
    "* filter]", "* hook]", "ngx_http_*_filter", "ngx_http_*_phase", "ngx_http_core_run_phases",
    "ngx_http_finalize_request", "ngx_http_free_request", "ngx_http_close_connection",
    "ngx_http_run_posted_requests", "ngx_http_upstream_init", "ap_*_filter", "ap_pass_brigade",
    "ap_get_brigade", "ap_run_*", "ap_process_*", "ap_internal_redirect*", "ap_sub_req_*");

/* What a function says about the stacks that it is in. */
typedef struct {
    prof_activity activity;
    strength strength;
    bool is_hand_off;
    bool is_inside_tls; /* of the TLS library, and not of its interface */
} claim;

static claim claim_of(const prof_function *function, bool is_of_memory)
{
    const char *name = function->name + strspn(function->name, "[_");
    claim found = {
        .is_hand_off = prof_text_matches_any(hand_offs, name),
        .is_inside_tls = prof_text_matches("libssl.so*", function->object_name) &&
                         !prof_text_matches("SSL_*", name),
    };

    if (function->naming == PROF_NAMED_BY_SCRIPT) {
        return (claim){.activity = PROF_ACTIVITY_SCRIPT, .strength = OWNER};
    }
    for (const rule *each = rules; each < rules + PROF_COUNT_OF(rules); each++) {
        if (prof_text_matches_any(each->patterns, name) ||
            prof_text_matches_any(each->patterns, function->object_name)) {
            /* In a profile of memory every stack ends in an allocator. */
            found.strength = is_of_memory && each->strength == ALLOCATOR ? SILENT : each->strength;
            found.activity = each->activity;
            break;
        }
    }
    return found;
}

static prof_activity activity_of(const prof_profile *profile, const prof_sample *sample,
                                 const claim *claims)
{
    claim best = {.activity = PROF_ACTIVITY_OTHER, .strength = BELOW_TLS};
    bool has_public_key = false;
    bool has_tls = false;
    bool is_handed_off = false;

    for (uint32_t i = 0; i < sample->depth && best.strength != OWNER; i++) {
        claim each = claims[prof_profile_site(profile, sample->sites[i])->function];
        /* httpd's handshake runs through its filters, and no request runs inside a handshake. */
        bool is_handshake = each.activity == PROF_ACTIVITY_TLS_HANDSHAKE &&
                            (each.strength == OWNER || (each.strength == ABOVE_TLS && has_tls));

        if (is_handshake || (has_public_key && each.activity == PROF_ACTIVITY_TLS)) {
            return PROF_ACTIVITY_TLS_HANDSHAKE;
        }
        if (!is_handed_off && each.strength > best.strength) {
            best = each;
        }
        is_handed_off |= each.is_hand_off;
        has_public_key |= each.strength == BELOW_TLS;
        has_tls |= each.is_inside_tls;
    }
    return best.strength == BELOW_TLS && is_handed_off ? PROF_ACTIVITY_HTTP : best.activity;
}

bool prof_sample_is_folded(const prof_profile *profile, const prof_sample *sample)
{
    const prof_site *root = prof_profile_site(profile, sample->sites[sample->depth - 1]);

    return sample->depth <= 2 && root->object == PROF_NO_INDEX &&
           strcmp(prof_profile_function(profile, root->function)->name, PROF_FOLDED) == 0;
}

bool prof_assign_activities(prof_profile *profile)
{
    bool is_of_memory = prof_events[profile->event].unit == PROF_UNIT_BYTES;
    claim *claims = prof_alloc(profile->functions.count, sizeof(*claims));

    if (claims == NULL) {
        return false;
    }
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        claims[i] = claim_of(prof_profile_function(profile, i), is_of_memory);
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        prof_sample *sample = prof_profile_sample(profile, i);
        if (sample->labels.activity == 0 || !prof_sample_is_folded(profile, sample)) {
            sample->labels.activity = activity_of(profile, sample, claims);
        }
    }
    prof_free(claims);
    return true;
}
