#include "render/quantity.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    double step;
    const char *suffixes[6];
} scale;

static const scale scales[] = {
    [PROF_UNIT_NANOSECONDS] = {1000, {" ns", " us", " ms", " s"}},
    [PROF_UNIT_BYTES] = {1024, {" B", " KiB", " MiB", " GiB", " TiB"}},
    [PROF_UNIT_COUNT] = {1000, {"", " k", " M", " G", " T"}},
};

prof_quantity prof_quantity_of(int64_t amount, prof_unit unit)
{
    const scale *chosen = &scales[unit];
    double value = (double)amount;
    size_t rank = 0;
    prof_quantity quantity;

    while (fabs(value) >= 999.5 && chosen->suffixes[rank + 1] != NULL) {
        value /= chosen->step;
        rank++;
    }
    int decimals = rank == 0 || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    snprintf(quantity.text, sizeof(quantity.text), "%.*f%s", decimals, value,
             amount == 0 ? "" : chosen->suffixes[rank]);
    return quantity;
}
