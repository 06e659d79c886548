#include "base/clock.h"

#include "profiler.h"

/* Less than this is taken for the time between two readings, and not for a step of the clock. */
#define SMALLEST_STEP (PROF_MILLISECOND / 10)

int64_t prof_unix_offset_ns(void)
{
    static _Atomic int64_t known;
    int64_t offset = known;
    int64_t before = prof_now();
    int64_t unix_ns = prof_clock_read(CLOCK_REALTIME);
    int64_t least = unix_ns - prof_now();

    if (offset < least - SMALLEST_STEP || offset > unix_ns - before + SMALLEST_STEP) {
        known = offset = least;
    }
    return offset;
}
