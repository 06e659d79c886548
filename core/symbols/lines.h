/* Files and lines, from DWARF. */
#ifndef PROF_SYMBOLS_LINES_H
#define PROF_SYMBOLS_LINES_H

#include "symbols/lookup.h"

typedef enum {
    PROF_LINES_ABSENT,
    PROF_LINES_READ,
    PROF_LINES_OVER_BUDGET, /* too large or too late: some or all sites have no line */
} prof_lines_result;

/*
 * Sets the file and line of the queries' sites. Inlined code gets the line of its call, which is
 * in the function that the site is named after. Stops when prof_now() reaches `deadline`.
 */
prof_lines_result prof_find_lines(const prof_elf *elf, prof_lookup *lookup, int64_t deadline);

#endif
