#include "http/backlog.h"

#include <stdatomic.h>

#define MOST_HELD ((size_t)64 << 20)

static _Atomic size_t held;

void prof_backlog_update(prof_exchange *exchange)
{
    size_t bytes = exchange->body.length + exchange->out.length;

    atomic_fetch_add(&held, bytes - exchange->backlog_bytes);
    exchange->backlog_bytes = bytes;
}

bool prof_backlog_has_room(prof_exchange *exchange)
{
    if (held <= MOST_HELD) {
        return true;
    }
    prof_respond_header(exchange, "Retry-After", "5");
    prof_fail(&exchange->error, PROF_TOO_MANY,
              "this worker holds over %zu MiB for clients that are slow to read or send",
              MOST_HELD >> 20);
    return prof_hint(&exchange->error, "Try again when they have finished or timed out; captures "
                                       "that were recorded are still there.");
}
