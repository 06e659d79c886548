# /diagnose.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: text by default
--- request
GET /profiler/diagnose?seconds=0.1
--- response_headers_like
Content-Type: text/plain.*
--- response_body_like: \ADiagnosis of nginx.*\n\n(No findings|\d+ finding)



=== TEST 2: JSON has the findings, and what was recorded
--- request
GET /profiler/diagnose?seconds=0.1&format=json
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: "findings":\s*\[.*"recorded":\s*\["cpu", "latency", "block", "heap", "sched"\]



=== TEST 3: a profile's formats are refused
--- request
GET /profiler/diagnose?format=svg
--- error_code: 400
--- response_body_like: format accepts: text, json



=== TEST 4: it needs some time
--- request
GET /profiler/diagnose?seconds=0
--- error_code: 400
--- response_body_like: seconds accepts a time from 1ms



=== TEST 5: it chooses its own events
--- request
GET /profiler/diagnose?event=heap
--- error_code: 400
--- response_body_like: event
