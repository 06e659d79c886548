# The directives' values and places.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: off
--- config
location /profiler { profiler off; return 204; }
--- request
GET /profiler/status
--- error_code: 204



=== TEST 2: profiler_max_duration caps a request
--- http_config
profiler_max_duration 1m;
--- request eval
["GET /profiler/start?seconds=61", "GET /profiler/start?seconds=60"]
--- error_code eval
[400, 200]



=== TEST 3: profiler_history keeps the newest
--- http_config
profiler_history 1;
profiler_memory 16m;
--- request eval
[("GET /profiler/top?seconds=0.1") x 2, "GET /profiler/profiles"]
--- response_body_like eval
[qr/(?i)cpu/, qr/(?i)cpu/, qr/\A(?=.*"id")(?!.*"id".*"id")/s]



=== TEST 4: a bad profiler_access
--- config
location /profiler { profiler on; profiler_access all; }
--- must_die
--- suppress_stderr
--- error_log eval
qr/\[emerg\](?=.*\blocal\b)(?=.*\bany\b).* in \S+nginx\.conf:\d+/



=== TEST 5: a bad profiler_memory
--- http_config
profiler_memory plenty;
--- must_die
--- suppress_stderr
--- error_log eval
qr/\[emerg\].*plenty.* in \S+nginx\.conf:\d+/



=== TEST 6: a profiler_max_duration over a day
--- http_config
profiler_max_duration 25h;
--- must_die
--- suppress_stderr
--- error_log eval
qr/\[emerg\].*24 ?h.* in \S+nginx\.conf:\d+/



=== TEST 7: a regex location
--- config
location ~ ^/profiler { profiler on; }
--- must_die
--- suppress_stderr
--- error_log eval
qr/\[emerg\].*prefix.* in \S+nginx\.conf:\d+/



=== TEST 8: a named location
--- config
location @profiler { profiler on; }
--- must_die
--- suppress_stderr
--- error_log eval
qr/\[emerg\].*prefix.* in \S+nginx\.conf:\d+/
