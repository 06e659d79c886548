# /start and /stop.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: start answers at once
--- request
GET /profiler/start
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: \A(?=.*"id":\s*\d+)(?=.*"event":\s*"cpu")(?=.*"remaining_seconds":\s*(299|300))



=== TEST 2: stop returns the profile, and so does its retry
--- request eval
["POST /profiler/start", "POST /profiler/stop?format=json", "GET /profiler/stop?format=json"]
--- response_body_like eval
[qr/"id"/, qr/"functions"/, qr/"functions"/]



=== TEST 3: the same start again returns the running capture
--- request eval
["GET /profiler/start", "GET /profiler/start"]
--- response_body_like eval
[qr/\A(?!.*"already_running":\s*true)/s, qr/"already_running":\s*true/]



=== TEST 4: a start with other settings is a conflict
--- request eval
["GET /profiler/start?hz=50", "GET /profiler/start?hz=200"]
--- error_code eval
[200, 409]



=== TEST 5: stop with nothing started
--- request
GET /profiler/stop
--- error_code: 409
--- response_body_like: start



=== TEST 6: a bad stop leaves the capture running
--- request eval
["GET /profiler/start", "GET /profiler/stop?format=sgv", "GET /profiler/start"]
--- error_code eval
[200, 400, 200]
--- response_body_like eval
[qr/"id"/, qr/sgv/, qr/"already_running":\s*true/]



=== TEST 7: HEAD starts nothing
--- request eval
["HEAD /profiler/start", "GET /profiler/stop"]
--- error_code eval
[200, 409]



=== TEST 8: another method
--- request
PUT /profiler/start
--- error_code: 405
--- response_headers_like
Allow: (?=.*GET)(?=.*POST).*
