/* The rule that tells a rise from ordinary variation. It has no state but the level's. */
#ifndef PROF_INCIDENTS_LEVEL_H
#define PROF_INCIDENTS_LEVEL_H

#include <stdbool.h>

#include "store/layout.h"

/* CPU is judged in thousandths of a core, and memory in KiB. */
#define PROF_LEVEL_CORE 1000
#define PROF_LEVEL_MEMORY_UNIT 1024

typedef enum {
    PROF_LEVEL_USUAL,
    PROF_RISE_BEGINS,
    PROF_RISE_GOES_ON,
    PROF_RISE_IS_OVER, /* it ended before this reading */
} prof_rise;

/* Adds the CPU of one step to `level`, and says what that was. A rise sets `level->usual`. */
prof_rise prof_level_judge_cpu(prof_level *level, uint32_t reading);

/* The same for the largest worker's memory. Its rise is one reading, which becomes the level. */
bool prof_level_judge_memory(prof_level *level, uint32_t reading);

#endif
