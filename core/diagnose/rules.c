/* The one table of rules. docs/diagnose.md has a row for each. */
#include "diagnose/cpu.h"
#include "diagnose/latency.h"
#include "diagnose/memory.h"
#include "diagnose/workers.h"

const prof_rule prof_rules[] = {
    {
        .name = "tls-handshakes",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_handshakes,
        .nginx = "Let clients keep their connections (keepalive_timeout, keepalive_requests) and "
                 "resume sessions (ssl_session_cache shared:SSL:10m). An ECDSA ssl_certificate "
                 "signs faster than an RSA one.",
        .httpd = "Let clients keep their connections (KeepAlive On, MaxKeepAliveRequests) and "
                 "resume sessions (SSLSessionCache). An ECDSA SSLCertificateFile signs faster "
                 "than an RSA one.",
    },
    {
        .name = "compression",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_compression,
        .nginx = "Lower gzip_comp_level, or compress ahead of time with gzip_static.",
        .httpd = "Lower DeflateCompressionLevel, or compress ahead of time and send the .gz files "
                 "with a RewriteRule: see \"Serving pre-compressed content\" in the manual of "
                 "mod_deflate.",
    },
    {
        .name = "regex",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_regex,
        .nginx = "Prefer exact and prefix matches in location, map and server_name, and anchor "
                 "the expressions that remain with ^.",
        .httpd = "Prefer <Location>, Alias and Redirect to their Match forms, and anchor the "
                 "expressions that remain, as in SetEnvIf and <If>, with ^.",
    },
    {
        .name = "password-hashing",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_password_hashing,
        .nginx = "auth_basic hashes the password for every request. Give files that need no login "
                 "auth_basic off, or check a session with auth_request. Only for long random "
                 "passwords, a fast hash ({SSHA}) in auth_basic_user_file will do.",
        .httpd = "AuthType Basic hashes the password for every request. Give files that need no "
                 "login Require all granted. Only for long random passwords, a fast hash "
                 "(htpasswd -s) in AuthUserFile will do.",
    },
    {
        .name = "htaccess",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_htaccess,
        .httpd = "They are read for every request. Move their lines into a <Directory> section, "
                 "and set AllowOverride None.",
    },
    {
        .name = "modsecurity",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_waf,
        .nginx = "Set modsecurity off in locations of static files. Drop rules that do not apply "
                 "with SecRuleRemoveById, and set SecResponseBodyAccess Off unless rules need it.",
        .httpd = "In locations of static files, set SecRuleEngine Off and SecRuleInheritance Off, "
                 "and include no rules: even with the engine off, they are copied for each "
                 "request. Elsewhere, drop rules that do not apply with SecRuleRemoveById, and "
                 "set SecResponseBodyAccess Off unless rules need it.",
    },
    {
        .name = "script-function",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_script_function,
        .nginx = "Make it do less, or keep its result between requests, as in a lua_shared_dict.",
        .httpd = "Make it do less, or keep its result between requests, as in APCu.",
    },
    {
        .name = "blocking-call",
        .needs = PROF_SOURCE_BIT(BLOCK),
        .check = prof_check_blocking_call,
        .nginx = "The module that makes this call must wait in the event loop or in a thread "
                 "pool. Until then, more worker_processes hold up fewer requests.",
    },
    {
        .name = "slow-upstream",
        .needs = PROF_SOURCE_BIT(LATENCY),
        .check = prof_check_slow_upstream,
        .nginx = "Unless these are long polls, the upstream is slow, not nginx. Speed it up, add "
                 "servers to its upstream block, or cache the answers that are the same for all "
                 "users with proxy_cache or fastcgi_cache.",
        .httpd = "Unless these are long polls, the upstream is slow, not httpd. Speed it up, add a "
                 "BalancerMember, or cache the answers that are the same for all users with "
                 "CacheEnable.",
    },
    {
        .name = "upstream-connections",
        .needs = PROF_SOURCE_BIT(LATENCY),
        .check = prof_check_new_connections,
        .nginx = "Name it in an upstream block with keepalive, or raise that. Before nginx 1.29.7, "
                 "proxy_pass also needs proxy_http_version 1.1 and proxy_set_header Connection "
                 "\"\", beside its other proxy_set_header lines. FastCGI needs fastcgi_keep_conn "
                 "on, and in PHP-FPM each kept connection holds a process; uwsgi and SCGI need a "
                 "Unix socket. The upstream must allow keep-alive too.",
        .httpd = "Remove disablereuse=On and proxy-nokeepalive. A RewriteRule with [P] needs a "
                 "<Proxy> with ProxySet to reuse connections. FastCGI needs a Unix socket, or "
                 "enablereuse=On and a process for each of httpd's threads. The upstream must "
                 "allow keep-alive too.",
    },
    {
        .name = "limit-req",
        .needs = PROF_SOURCE_BIT(LATENCY),
        .check = prof_check_limit_req,
        .nginx = "Unless these clients are to be slowed, raise rate= in limit_req_zone, or add "
                 "nodelay or delay= to limit_req.",
    },
    {
        .name = "thread-pool",
        .needs = PROF_SOURCE_BIT(LATENCY),
        .check = prof_check_thread_pool,
        .nginx = "Raise threads= in that thread_pool, or give slow work a pool of its own.",
        .httpd =
            "Raise MaxRequestWorkers, and with it ServerLimit, which needs a stop and a start; "
            "for HTTP/2, H2MaxWorkers. In prefork and worker an idle connection holds a "
            "thread too: lower KeepAliveTimeout, or use the event MPM.",
    },
    {
        .name = "throttling",
        .needs = PROF_SOURCE_BIT(SCHED),
        .check = prof_check_throttling,
        .nginx = "Raise the limit (CPUQuota= in systemd, limits.cpu in Kubernetes), and keep "
                 "worker_processes within it: auto counts the host's CPUs.",
        .httpd = "Raise the limit (CPUQuota= in systemd, limits.cpu in Kubernetes), or lower "
                 "MaxRequestWorkers so that fewer threads spend it at once.",
    },
    {
        .name = "starvation",
        .needs = PROF_SOURCE_BIT(SCHED),
        .check = prof_check_starvation,
        .nginx = "Move that work elsewhere, or add CPUs. CPUWeight= in systemd or a negative "
                 "worker_priority puts nginx first.",
        .httpd = "Move that work elsewhere, or add CPUs. CPUWeight= in systemd puts httpd first.",
    },
    {
        .name = "one-worker",
        .needs = PROF_SOURCE_BIT(CPU) | PROF_SOURCE_BIT(SCHED),
        .check = prof_check_one_worker,
        .nginx = "Add reuseport to one listen of each address, and set multi_accept off. A "
                 "connection stays with its worker, so if a balancer keeps only a few, have it "
                 "open more.",
    },
    {
        .name = "leak",
        .needs = PROF_SOURCE_BIT(HEAP) | PROF_SOURCE_BIT(LATENCY),
        .check = prof_check_leak,
        .nginx = "Unless that is a cache with a limit, it is a leak: free it there. Until then, a "
                 "reload gives the memory back.",
        .httpd = "Unless that is a cache with a limit, it is a leak: free it there. Until then, "
                 "MaxConnectionsPerChild replaces children before they grow large.",
    },
    {
        .name = "shared-zone",
        .check = prof_check_zones,
        .nginx = "Raise its size where it is declared, as in lua_shared_dict, limit_req_zone, "
                 "ssl_session_cache or keys_zone=, or let its entries expire sooner. A new size "
                 "empties it.",
    },
    {
        .name = "draining",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_draining,
        .nginx = "Each reload leaves more of them. Set worker_shutdown_timeout, which closes their "
                 "connections; those that linger now must be killed.",
        .httpd = "Each graceful restart leaves more of them, and GracefulShutdownTimeout does not "
                 "apply. Lower Timeout and ProxyTimeout, which end idle tunnels; for busy ones, "
                 "have the application close them, or restart in full.",
    },
    {
        .name = "backend",
        .needs = PROF_SOURCE_BIT(CPU) | PROF_SOURCE_BIT(LATENCY),
        .check = prof_check_backend,
        .nginx = "Tuning nginx will not help. Profile the application, or cache the answers that "
                 "are the same for all users with fastcgi_cache, uwsgi_cache or proxy_cache.",
        .httpd = "Tuning httpd will not help. Profile the application, or cache the answers that "
                 "are the same for all users with CacheEnable.",
    },
    {0},
};
