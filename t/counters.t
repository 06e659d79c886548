# /counters.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: JSON by default
--- request
GET /profiler/counters?seconds=0.2
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: "workers".*"counters":\s*\{\s*"task-clock":\s*\d[^}]*"cycles":\s*(null|[1-9])



=== TEST 2: text
--- request
GET /profiler/counters?seconds=0.2&format=text
--- response_body_like: \ACounters of nginx.*task-clock.*WORKER



=== TEST 3: other formats are refused
--- request
GET /profiler/counters?format=pprof
--- error_code: 400
--- response_body_like: format accepts: json, text



=== TEST 4: an unknown scope
--- request
GET /profiler/counters?scope=machine
--- error_code: 400
--- response_body_like: workers, cgroup
