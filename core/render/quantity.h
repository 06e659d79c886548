/* Amounts as people read them. */
#ifndef PROF_RENDER_QUANTITY_H
#define PROF_RENDER_QUANTITY_H

#include <stdint.h>

#include "base/buffer.h"
#include "profile/margin.h"

/* Returned by value, so that `prof_quantity_of(...).text` can be an argument of printf. */
typedef struct {
    char text[24];
} prof_quantity;

#define PROF_NO_QUANTITY ((prof_quantity){"-"})

/* Formats `amount` to three digits, in ASCII: "1.25 s", "310 us", "-48.0 MiB", "950", "12.4 k". */
prof_quantity prof_quantity_of(int64_t amount, prof_unit unit);

static inline prof_quantity prof_time_of(int64_t ns)
{
    return prof_quantity_of(ns, PROF_UNIT_NANOSECONDS);
}

/* Formats `part` as a share of `whole`: "12.5%", or "-" if there is no whole. */
prof_quantity prof_share_of(int64_t part, int64_t whole);

/* Formats `change` as prof_quantity_of does, with a plus sign for growth. */
prof_quantity prof_change_of(int64_t change, prof_unit unit);

/* Appends `change` with its margin: "+120 ms +/- 300 ms, within chance". */
void prof_change_write(prof_buffer *out, prof_change change, prof_unit unit);

/* Formats growth: "+12.5%", "new" from nothing, and "x35" where a percentage is hard to read. */
prof_quantity prof_growth_of(double before, double after);

#endif
