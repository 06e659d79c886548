# /metrics.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: Prometheus's text format
--- request
GET /profiler/metrics
--- response_headers_like
Content-Type: text/plain; version=0\.0\.4.*
--- response_body_like: (?m)^profiler_worker_cpu_seconds_total\{pid="\d+"\} [\d.e-]+$



=== TEST 2: captures are counted
--- request eval
["GET /profiler/start", "GET /profiler/metrics"]
--- response_body_like eval
[qr/"id"/, qr/^profiler_captures_running 1$/m]
