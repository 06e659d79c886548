# The history: /profiles and what is below it.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: a finished capture is listed
--- request eval
["GET /profiler/profiles", "GET /profiler/top?seconds=0.1", "GET /profiler/profiles"]
--- response_body_like eval
[qr/\A(?!.*"id")/s, qr/(?i)cpu/, qr/"id":\s*\d+/]



=== TEST 2: the latest, in another format
--- request eval
["GET /profiler/top?seconds=0.1", "GET /profiler/profiles/latest?format=svg"]
--- response_body_like eval
[qr/(?i)cpu/, qr/<svg/]



=== TEST 3: reading a running capture does not stop it
--- request eval
["GET /profiler/start", "GET /profiler/profiles/latest?format=json", "GET /profiler/start"]
--- response_body_like eval
[qr/"id"/, qr/"functions"/, qr/"already_running":\s*true/]



=== TEST 4: DELETE drops it
--- request eval
["GET /profiler/top?seconds=0.1", "DELETE /profiler/profiles/latest", "GET /profiler/profiles"]
--- response_body_like eval
[qr/(?i)cpu/, qr/\A(?!.*"error")/s, qr/\A(?!.*"id")/s]



=== TEST 5: no capture yet
--- request
GET /profiler/profiles/latest
--- error_code: 404
--- response_headers
X-Go-Pprof: 1



=== TEST 6: an id that was never given out
--- request
GET /profiler/profiles/99999999999999
--- error_code: 404
--- response_body_like: 99999999999999
