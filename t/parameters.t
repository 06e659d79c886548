# Parameters, as people type them.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: durations
--- request eval
[map { ("GET /profiler/start?$_", "GET /profiler/stop?format=json") }
    qw(seconds=120 seconds=120s duration=2m duration=2mins seconds=120000ms)]
--- response_body_like eval
[(qr/"remaining_seconds":\s*(119|120)\b/, qr/"functions"/) x 5]



=== TEST 2: case, aliases and spare slashes
--- request
GET /profiler//PROFILE/?Duration=100MS&Output=JSON
--- response_body_like: "functions"



=== TEST 3: a form body
--- request
POST /profiler/profile
seconds=0.1&format=json
--- more_headers
Content-Type: application/x-www-form-urlencoded
--- response_body_like: "functions"



=== TEST 4: a mistyped name, in the form that go tool pprof shows
--- request
GET /profiler/profile?secnds=1
--- error_code: 400
--- response_headers
X-Go-Pprof: 1
--- response_body_like: secnds.*seconds



=== TEST 5: a bad value, in JSON where success is JSON
--- request
GET /profiler/start?hz=5000
--- error_code: 400
--- response_body_like: \A(?=.*"message")(?=.*hz)(?=.*1000)



=== TEST 6: a body over 4 MiB
--- raw_request eval
"POST /profiler/start HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    . "Content-Length: 4194305\r\n\r\n"
--- error_code: 413
