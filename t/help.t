# The routes that describe the others: /help, /openapi.json and the console.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: help has a curl line for each route
--- request
GET /profiler/help
--- response_headers_like
Content-Type: text/plain.*
--- response_body_like eval
qr{\A(?=.*curl[^\n]*/profiler/top)(?=.*curl[^\n]*/profiler/start)(?=.*curl[^\n]*/profiler/stop)}s



=== TEST 2: the mount point is help, with or without its slash
--- request eval
["GET /profiler", "GET /profiler/"]
--- response_body_like eval
[qr{curl.*/profiler/top}, qr{curl.*/profiler/top}]



=== TEST 3: help follows the mount point
--- config
location /ops/cpu/ { profiler on; }
--- request
GET /ops/cpu/help
--- response_body_like: curl[^\n]*/ops/cpu/top



=== TEST 4: a browser at the mount point gets the console
--- request
GET /profiler/
--- more_headers
Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8
--- response_headers_like
Content-Type: text/html.*
Content-Security-Policy: .*default-src 'none'.*
--- response_body_like: (?i)<!doctype html>



=== TEST 5: OpenAPI
--- request
GET /profiler/openapi.json
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: \A(?=.*"openapi":\s*"3\.)(?=.*"/start")



=== TEST 6: an unknown route points to help
--- request
GET /profiler/nonsense
--- error_code: 404
--- response_body_like: help
