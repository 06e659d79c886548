#include "http/protocols.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/memory.h"
#include "http/continuous_heap.h"
#include "http/launch.h"

bool prof_protocol_record(prof_exchange *exchange, prof_event event, int default_seconds)
{
    exchange->params.event = event;
    return prof_launch_and_report(exchange, PROF_KIND_SCRAPE, default_seconds * PROF_SECOND);
}

bool prof_protocol_memory(prof_exchange *exchange, prof_event event)
{
    if (exchange->params.duration_ns > 0) {
        return prof_protocol_record(exchange, event, 0);
    }
    return prof_report_continuous_heap(exchange, event);
}

void prof_protocol_explain_missing(prof_exchange *exchange)
{
    static const struct {
        const char *ending;
        const char *reason;
        const char *instead;
    } missing[] = {
        {"/pprof/goroutine", "has no goroutines. For where its threads wait", "debug/pprof/block"},
        {"/pprof/threadcreate", "is not a Go program. For CPU by thread", "top?group=thread"},
        {"/pprof/trace", "is not a Go program. For scheduling delays", "sched"},
        {"/pprof/growth", "keeps no growth profile. For what stays allocated", "pprof/heap"},
        {"/pprof/contention", "shows contention in Go's protocol only. For it",
         "debug/pprof/mutex"},
    };
    const prof_buffer *path = &exchange->path;

    for (size_t i = 0; i < PROF_COUNT_OF(missing); i++) {
        size_t length = strlen(missing[i].ending);
        if (path->length >= length &&
            strcasecmp(path->data + path->length - length, missing[i].ending) == 0) {
            const char *base_url = prof_buffer_text(&exchange->base_url);
            prof_hint(&exchange->error,
                      "This server %s, use %s/%s\n"
                      "Turn this profile off in scrapers. The routes are listed at %s/help",
                      missing[i].reason, base_url, missing[i].instead, base_url);
        }
    }
}
