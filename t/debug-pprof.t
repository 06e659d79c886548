# Go's protocol, /debug/pprof/.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: the index
--- request
GET /profiler/debug/pprof/
--- response_body_like: (?s)profile .*heap .*allocs .*block .*mutex .*symbol .*cmdline



=== TEST 2: a profile is gzipped, for a browser too
--- more_headers
Accept: text/html
--- request
GET /profiler/debug/pprof/profile?seconds=0.1
--- response_headers
Content-Type: application/octet-stream
X-Profiler-Workers: 2/2
--- response_body_like: \A\x1f\x8b



=== TEST 3: it is not kept
--- request eval
["GET /profiler/debug/pprof/profile?seconds=0.1&debug=1", "GET /profiler/profiles/latest"]
--- error_code eval
[200, 404]
--- response_body_like eval
[qr/\Acpu_nanoseconds profile: total \d+/, qr/capture/]



=== TEST 4: the heap, when nothing has been recording
--- request
GET /profiler/debug/pprof/heap?gc=1
--- error_code: 409
--- response_headers
X-Go-Pprof: 1
--- response_body_like: profiler_continuous heap



=== TEST 5: an unknown address has no name
--- request eval
["POST /profiler/debug/pprof/symbol\n0x1+0x2", "GET /profiler/debug/pprof/symbol?0x1+0x2"]
--- response_body eval
["num_symbols: 1\n", "num_symbols: 1\n"]



=== TEST 6: there are no goroutines
--- request
GET /profiler/debug/pprof/goroutine?debug=2
--- error_code: 404
--- response_body_like: no goroutines.*/profiler/debug/pprof/block
