# /sched.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: JSON by default
--- request
GET /profiler/sched?seconds=0.2
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: \A(?=.*"verdict")(?=.*"workers".*"runqueue_wait_ns":\s*\d)(?=.*"handlers")



=== TEST 2: text opens with one line of verdict
--- request
GET /profiler/sched?seconds=0.2&format=text
--- response_headers_like
Content-Type: text/plain.*
--- response_body_like: \A[A-Z][a-z ]+: [^\n]+\n\nScheduling of nginx.*WAITING



=== TEST 3: other formats are refused
--- request
GET /profiler/sched?format=svg
--- error_code: 400
--- response_body_like: format accepts: json, text



=== TEST 4: it needs some time
--- request
GET /profiler/sched?seconds=0
--- error_code: 400
--- response_body_like: "message".*seconds



=== TEST 5: it is not kept
--- request eval
["GET /profiler/sched?seconds=0.1", "GET /profiler/profiles"]
--- response_body_like eval
[qr/"verdict"/, qr/\A\[\s*\]\s*\z/]
