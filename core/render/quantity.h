/* Amounts as people read them. */
#ifndef PROF_RENDER_QUANTITY_H
#define PROF_RENDER_QUANTITY_H

#include <stdint.h>

#include "capture/event.h"

/* Returned by value, so that `prof_quantity_of(...).text` can be an argument of printf. */
typedef struct {
    char text[24];
} prof_quantity;

/* Three significant digits, in ASCII: "1.25 s", "310 us", "-48.0 MiB", "950", "12.4 k". */
prof_quantity prof_quantity_of(int64_t amount, prof_unit unit);

#endif
