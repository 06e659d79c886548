#include "incidents/level.h"

#include <stdlib.h>

#define FEWEST_READINGS 3
#define FIRST_MINUTE 6
#define LONGEST_RISE 30
#define SMALLEST_CPU_RISE (PROF_LEVEL_CORE / 5)
#define SMALLEST_MEMORY_RISE (64 * 1024 * 1024 / PROF_LEVEL_MEMORY_UNIT)

typedef struct {
    uint64_t median;
    uint64_t high; /* nine readings in ten are no higher */
} spread;

static int ascending(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Leaves out the newest of `total` readings, since a rise may have begun in the middle of it. */
static spread spread_of(const prof_level *level, uint32_t total)
{
    uint32_t sorted[PROF_LEVEL_READINGS];
    uint32_t count = (total < PROF_LEVEL_READINGS ? total : PROF_LEVEL_READINGS) - 1;

    for (uint32_t i = 0; i < count; i++) {
        sorted[i] = level->readings[(total - 2 - i) % PROF_LEVEL_READINGS];
    }
    qsort(sorted, count, sizeof(*sorted), ascending);
    return (spread){sorted[count / 2], sorted[count * 9 / 10]};
}

static void remember(prof_level *level, uint32_t reading)
{
    level->readings[level->count++ % PROF_LEVEL_READINGS] = reading;
}

static uint64_t limit_above(uint64_t usual, uint64_t factor, uint64_t smallest_rise)
{
    return usual * factor > usual + smallest_rise ? usual * factor : usual + smallest_rise;
}

prof_rise prof_level_judge_cpu(prof_level *level, uint32_t reading)
{
    uint32_t total = level->count;
    prof_rise verdict = PROF_LEVEL_USUAL;

    if (level->rise_readings > 0) {
        bool goes_on = reading >= level->limit && level->rise_readings < LONGEST_RISE;
        level->rise_readings = goes_on ? level->rise_readings + 1 : 0;
        verdict = goes_on ? PROF_RISE_GOES_ON : PROF_RISE_IS_OVER;
    } else if (total >= FEWEST_READINGS) {
        spread before = spread_of(level, total);

        level->limit = limit_above(before.high, total <= FIRST_MINUTE ? 4 : 2, SMALLEST_CPU_RISE);
        if (reading >= level->limit) {
            level->usual = before.median;
            level->rise_readings = 1;
            verdict = PROF_RISE_BEGINS;
        }
    }
    remember(level, reading);
    return verdict;
}

bool prof_level_judge_memory(prof_level *level, uint32_t reading)
{
    uint32_t total = level->count;

    level->usual = total >= FEWEST_READINGS ? spread_of(level, total).median : reading;
    bool has_risen = reading >= limit_above(level->usual, 2, SMALLEST_MEMORY_RISE);
    for (int i = 0; i < (has_risen ? PROF_LEVEL_READINGS : 1); i++) {
        remember(level, reading);
    }
    return has_risen;
}
