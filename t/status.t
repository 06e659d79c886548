# /status.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: at rest
--- request
GET /profiler/status
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: \A(?=.*"version")(?=.*nginx)(?=.*"workers")(?=.*"running":\s*\[\s*\])



=== TEST 2: while a capture runs
--- request eval
["GET /profiler/start", "GET /profiler/status"]
--- response_body_like eval
[qr/"id"/, qr/"running":\s*\[\s*\{[^}]*"event":\s*"cpu"/]



=== TEST 3: it cannot be deleted
--- request
DELETE /profiler/status
--- error_code: 405
--- response_body_like: \A(?=.*"error")(?=.*"message")(?=.*"hint")
