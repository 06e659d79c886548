# The routes that capture, then answer: /top and /profile.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: top is text, and says what was empty
--- request
GET /profiler/top?seconds=0.2&hz=1
--- response_headers_like
Content-Type: text/plain.*
--- response_body_like: No samples: no worker



=== TEST 2: profile is gzipped pprof, from every worker
--- request
GET /profiler/profile?seconds=0.5
--- response_headers_like
X-Profiler-Id: \d+
X-Profiler-Workers: 2/2
Cache-Control: no-store
X-Content-Type-Options: nosniff
Content-Disposition: .*filename=.*\.pb\.gz.*
--- response_body_like: \A\x1f\x8b



=== TEST 3: JSON
--- request
GET /profiler/profile?seconds=0.1&format=json
--- response_body_like: \A(?=.*"event":\s*"cpu")(?=.*"engine":\s*"timer")(?=.*"unit":\s*"nanoseconds")



=== TEST 4: a flame graph is sandboxed
--- request
GET /profiler/profile?seconds=0.1&format=svg
--- response_headers_like
Content-Type: image/svg\+xml.*
Content-Security-Policy: .*sandbox allow-scripts.*
--- response_body_like: <svg



=== TEST 5: a capture logs its client and event
--- request
GET /profiler/profile?seconds=0.1
--- error_log eval
qr/\[notice\](?=.*127\.0\.0\.1)(?=.*cpu)/



=== TEST 6: HEAD captures nothing
--- request eval
["HEAD /profiler/profile", "GET /profiler/profiles"]
--- response_body_like eval
[qr/\A\z/, qr/\A(?!.*"id")/s]
