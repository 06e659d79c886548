/* The one table of rules. docs/diagnose.md has a row for each. */
#include "diagnose/cpu.h"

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
        .httpd = "Lower DeflateCompressionLevel, or compress ahead of time and serve the .gz files "
                 "with AddEncoding and MultiViews.",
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
        .nginx = "auth_basic hashes the password for every request. Check it once, with "
                 "auth_request and proxy_cache. Only for long random passwords, a fast hash "
                 "({SSHA}) in auth_basic_user_file will do.",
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
        .httpd = "Set SecRuleEngine Off in locations of static files. Drop rules that do not apply "
                 "with SecRuleRemoveById, and set SecResponseBodyAccess Off unless rules need it.",
    },
    {
        .name = "script-function",
        .needs = PROF_SOURCE_BIT(CPU),
        .check = prof_check_script_function,
        .nginx = "Make it do less, or keep its result between requests, as in a lua_shared_dict.",
        .httpd = "Make it do less, or keep its result between requests, as in APCu.",
    },
    {0},
};
