# /recent.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: without continuous recording, the line that turns it on
--- request
GET /profiler/recent
--- error_code: 409
--- response_body_like: profiler_continuous cpu;



=== TEST 2: the last minute
--- http_config
    profiler_continuous cpu;
--- request eval
["GET /profiler/top?seconds=0.2", "GET /profiler/recent?format=json", "GET /profiler/recent/steps"]
--- response_body_like eval
[qr/CPU profile/, qr/From the continuous recording/, qr/"cpu_seconds"/]



=== TEST 3: a time that is no longer kept
--- http_config
    profiler_continuous cpu;
--- request
GET /profiler/recent?until=2001-01-01T00:00:00Z
--- error_code: 410
--- response_body_like: What is kept begins at
