/* Usage: day DIRECTORY HOURS SAMPLES. Saves a recording of the last HOURS, with SAMPLES a step. */
#include <stdio.h>
#include <stdlib.h>

#include "host/host.h"
#include "support/day.h"

int main(int count, char **arguments)
{
    int64_t now = prof_clock_read(CLOCK_REALTIME) / DAY_STEP * DAY_STEP;
    prof_error error = {.message = "out of memory"};

    if (count != 4) {
        fputs("usage: day DIRECTORY HOURS SAMPLES\n", stderr);
        return 2;
    }
    prof_config_init(&prof_process.config);
    prof_process.config.directory.path = arguments[1];
    if (!day_record(1, now - strtol(arguments[2], NULL, 10) * 3600 * PROF_SECOND, now,
                    strtoul(arguments[3], NULL, 10), &error)) {
        fprintf(stderr, "day: %s\n", error.message);
        return 1;
    }
    return 0;
}
