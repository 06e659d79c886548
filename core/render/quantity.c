#include "render/quantity.h"

#include <math.h>
#include <stdbool.h>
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

prof_quantity prof_share_of(int64_t part, int64_t whole)
{
    prof_quantity share = PROF_NO_QUANTITY;

    if (whole > 0) {
        double percent = 100 * (double)part / (double)whole;
        bool is_tiny = percent > 0 && percent < 0.05;
        snprintf(share.text, sizeof(share.text), is_tiny ? "<%.1f%%" : "%.1f%%",
                 is_tiny ? 0.1 : percent);
    }
    return share;
}

prof_quantity prof_change_of(int64_t change, prof_unit unit)
{
    prof_quantity text;

    snprintf(text.text, sizeof(text.text), "%s%.20s", change > 0 ? "+" : "",
             prof_quantity_of(change, unit).text);
    return text;
}

void prof_change_write(prof_buffer *out, prof_change change, prof_unit unit)
{
    prof_buffer_printf(out, "%s +/- %s%s", prof_change_of(llround(change.amount), unit).text,
                       prof_quantity_of(llround(change.margin), unit).text,
                       change.is_chance ? ", within chance" : "");
}

prof_quantity prof_growth_of(double before, double after)
{
    prof_quantity growth = {"0%"};

    if (before == after) {
        return growth;
    }
    if (before <= 0) {
        return before == 0 ? (prof_quantity){"new"} : PROF_NO_QUANTITY;
    }
    bool is_large = after >= 10 * before;
    snprintf(growth.text, sizeof(growth.text), is_large ? "x%.0f" : "%+.1f%%",
             is_large ? after / before : 100 * (after - before) / before);
    return growth;
}
