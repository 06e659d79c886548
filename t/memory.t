# /memory, with the C library's allocator.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: the allocator, and the lines that change it
--- request
GET /profiler/memory/state
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: \A(?=.*"allocator":\s*"glibc")(?=.*"heap_engine":\s*"builtin")(?=.*"env MALLOC_CONF;")



=== TEST 2: statistics of both workers, and a shared zone
--- http_config
limit_conn_zone $binary_remote_addr zone=clients:1m;
--- request
GET /profiler/memory/statistics
--- response_headers
X-Profiler-Workers: 2/2
--- response_body_like: \A(?=.*"pss_bytes":\s*[1-9])(?=.*"allocated_bytes":\s*[1-9])(?=.*"name":\s*"clients",\s*"size_bytes":\s*1048576)



=== TEST 3: the allocator's own report
--- request
GET /profiler/memory/statistics?detail=full
--- response_body_like: "report":\s*\["<malloc version



=== TEST 4: start, stop and download
--- request eval
[map { "GET /profiler/memory/$_" } qw(start stop download/text download/graph download/raw)]
--- response_body_like eval
[qr/"event":\s*"heap"/, qr{/memory/download/raw\?id=\d+}, qr/Live heap/, qr/<svg/, qr/\Aheap profile:/]



=== TEST 5: nothing to stop or download
--- request eval
["GET /profiler/memory/stop", "GET /profiler/memory/download/text"]
--- error_code eval
[409, 404]



=== TEST 6: an engine whose allocator is not there
--- request
GET /profiler/memory/start?engine=jemalloc
--- error_code: 501
--- response_body_like: Environment=MALLOC_CONF=prof:true,prof_active:false



=== TEST 7: no heap since start
--- request
GET /profiler/profile?event=heap&seconds=0
--- error_code: 409
--- response_body_like: profiler_continuous heap;
