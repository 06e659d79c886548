# Who may use the profiler.

use strict;
use warnings;
use lib 't/lib';
use Test::Profiler 'no_plan';

run_tests();

__DATA__

=== TEST 1: a forwarded request is refused, and told the rule and the fix
--- request
GET /profiler/status
--- more_headers
X-Forwarded-For: 192.0.2.1
--- error_code: 403
--- response_body_like: \A(?=.*X-Forwarded-For)(?=.*profiler_access any)



=== TEST 2: the other headers that proxies add
--- request eval
[("GET /profiler/status") x 3]
--- more_headers eval
["Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1", "Via: 1.1 proxy"]
--- error_code eval
[403, 403, 403]



=== TEST 3: a Host that is not loopback
--- request
GET /profiler/status
--- more_headers
Host: example.org
--- error_code: 403
--- response_body_like: Host



=== TEST 4: HTTP/1.0
--- request
GET /profiler/status HTTP/1.0
--- error_code: 403
--- response_body_like: HTTP/1\.0



=== TEST 5: a remote client, by realip
--- config
set_real_ip_from 127.0.0.1;
real_ip_header X-Client;
location /profiler { profiler on; }
--- request
GET /profiler/status
--- more_headers
X-Client: 192.0.2.1
--- error_code: 403



=== TEST 6: satisfy any does not lift the rule
--- config
location /profiler { profiler on; satisfy any; allow all; }
--- request
GET /profiler/status
--- more_headers
Via: 1.1 proxy
--- error_code: 403



=== TEST 7: any serves a forwarded request
--- config
location /profiler { profiler on; profiler_access any; }
--- request
GET /profiler/status
--- more_headers
X-Forwarded-For: 192.0.2.1
--- response_body_like: "version"



=== TEST 8: any leaves the decision to deny
--- config
location /profiler { profiler on; profiler_access any; deny all; }
--- request
GET /profiler/status
--- error_code: 403



=== TEST 9: any still refuses another site's page
--- config
location /profiler { profiler on; profiler_access any; }
--- request
GET /profiler/status
--- more_headers
Sec-Fetch-Site: cross-site
--- error_code: 403



=== TEST 10: a subrequest starts nothing
--- config
location /profiler { profiler on; profiler_access any; }
location /page {
    ssi on;
    default_type text/html;
    return 200 'before <!--#include virtual="/profiler/start" --> after';
}
--- request eval
["GET /page", "GET /profiler/stop"]
--- error_code eval
[200, 409]
--- response_body_like eval
[qr/before.*after/s, qr/start/]
