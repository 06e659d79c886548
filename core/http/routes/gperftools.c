/* gperftools' remote protocol, as jeprof and google-pprof speak it. */
#include "http/protocols.h"
#include "http/symbol.h"

#define PROFILE_PARAMS (PROF_PARAM(SECONDS) | PROF_PARAM(ENGINE) | PROF_FILTER_PARAMS)

static bool profile(prof_exchange *exchange)
{
    return prof_protocol_record(exchange, PROF_EVENT_CPU, 30);
}

static bool heap(prof_exchange *exchange)
{
    return prof_protocol_memory(exchange, PROF_EVENT_HEAP);
}

const prof_route prof_gperftools_routes[] = {
    {
        .path = "/pprof/profile",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(HZ),
        .handle = profile,
        .content_type = PROF_TYPE_BINARY,
        .default_format = PROF_FORMAT_RAW,
        .has_effects = true,
        .summary = "Records CPU for 30 seconds, for jeprof and google-pprof.",
        .example_request = "/pprof/profile?seconds=2",
        .example_response = "gperftools' binary CPU format",
    },
    {
        .path = "/pprof/heap",
        .methods = PROF_GET | PROF_POST,
        .params = PROFILE_PARAMS | PROF_PARAM(INTERVAL),
        .handle = heap,
        .content_type = PROF_TYPE_BINARY,
        .default_format = PROF_FORMAT_RAW,
        .has_effects = true,
        .summary = "Memory that was recorded since start, for jeprof and google-pprof.",
        .example_request = "/pprof/heap?seconds=2",
        .example_response = "heap profile: 256: 1048576 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/pprof/symbol",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(RETAIN) | PROF_PARAM(EXCLUDE),
        .handle = prof_answer_gperftools_symbol,
        .content_type = PROF_TYPE_TEXT,
        .has_own_body = true,
        .summary = "Names a raw profile's addresses, given as 0xA+0xB in the body.",
        .example_request = "/pprof/symbol",
        .example_response = "num_symbols: 1",
    },
    {
        .path = "/pprof/cmdline",
        .methods = PROF_GET,
        .handle = prof_answer_cmdline,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The program's path, and never its arguments.",
        .example_request = "/pprof/cmdline",
        .example_response = "/usr/sbin/nginx",
    },
    {0},
};
