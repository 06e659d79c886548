# gperftools' protocol, /pprof/, with its format and its engine.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: symbols are available
--- request
GET /profiler/pprof/symbol
--- response_body
num_symbols: 1



=== TEST 2: the program, without its arguments
--- request
GET /profiler/pprof/cmdline
--- response_body_like: \A/[^\0\s]*nginx\z



=== TEST 3: a profile is in the binary format, from either engine
--- request eval
[map { "GET /profiler/$_&seconds=0.2" } "pprof/profile?engine=gperftools", "profile?format=raw"]
--- response_body_like eval
my $heading = quotemeta pack 'Q5', 0, 3, 0, 10000, 0;
[(qr/\A$heading.*MAPPED_LIBRARIES:/s) x 2]



=== TEST 4: a bad address
--- request
POST /profiler/pprof/symbol
0x1+main
--- error_code: 400
--- response_body_like: "main" at byte 4 is not an address



=== TEST 5: raw has no groups
--- request
GET /profiler/profile?format=raw&group=pid
--- error_code: 400
--- response_body_like: raw cannot show group
