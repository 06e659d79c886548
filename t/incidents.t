# /incidents.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: the server's start is listed, as text by default
--- request
GET /profiler/incidents
--- response_headers_like
Content-Type: text/plain.*
--- response_body_like: \d\d:\d\d:\d\dZ +start



=== TEST 2: JSON
--- request
GET /profiler/incidents?format=json
--- response_headers_like
Content-Type: application/json.*
--- response_body_like: "incidents":\s*\[\{\s.*"kind":\s*"start"



=== TEST 3: until leaves out what came later
--- request
GET /profiler/incidents?format=json&until=2020-01-01T00:00:00Z
--- response_body_like: "incidents":\s*\[\]



=== TEST 4: a profile's formats are refused
--- request
GET /profiler/incidents?format=svg
--- error_code: 400
--- response_body_like: format accepts: json, text
