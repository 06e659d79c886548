#include "profile/waiters.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

bool prof_function_is_wrapper(const prof_function *function)
{
    static const char *const prefixes[] = {"libc.so", "libc-",   "libpthread",
                                           "ld-musl", "libapr-", "libaprutil-"};

    for (size_t i = 0; i < PROF_COUNT_OF(prefixes); i++) {
        if (strncmp(function->object_name, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

prof_waiter prof_waiter_of(const prof_profile *profile, const prof_sample *sample)
{
    prof_waiter waiter = {.kind = prof_sample_leaf(profile, sample)->name};

    for (uint32_t depth = 1; depth < sample->depth; depth++) {
        const prof_function *function = prof_sample_function(profile, sample, depth);

        waiter.function = function->name;
        if (!prof_function_is_wrapper(function)) {
            break;
        }
        if (function->naming == PROF_NAMED_BY_SYMBOL && depth + 1 < sample->depth) {
            waiter.call = function->name;
        }
    }
    return waiter;
}

static int compare_text(const char *a, const char *b)
{
    return strcmp(a != NULL ? a : "", b != NULL ? b : "");
}

static int compare_waiters(const void *left, const void *right)
{
    const prof_waiter_total *a = left;
    const prof_waiter_total *b = right;
    int64_t change_a = llabs(a->total - a->base_total);
    int64_t change_b = llabs(b->total - b->base_total);
    int order = (change_a < change_b) - (change_a > change_b);

    order = order ? order : compare_text(a->waiter.function, b->waiter.function);
    order = order ? order : compare_text(a->waiter.kind, b->waiter.kind);
    return order ? order : compare_text(a->waiter.call, b->waiter.call);
}

bool prof_waiters_sum(prof_buffer *rows, const prof_profile *profile, const prof_view *view)
{
    prof_map totals = PROF_MAP_OF(prof_waiter_total);

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        prof_waiter waiter = prof_waiter_of(profile, sample);
        prof_waiter_total *row = prof_map_slot(&totals, &waiter, sizeof(waiter), NULL);

        if (row == NULL) {
            break;
        }
        row->waiter = waiter;
        row->total += prof_view_weigh(view, sample->amount);
        row->base_total += prof_view_weigh(view, sample->base);
    }
    for (uint32_t i = 0; i < totals.count; i++) {
        const prof_waiter_total *row = prof_map_value(&totals, i);
        if (row->total != row->base_total) {
            prof_buffer_append(rows, row, sizeof(*row));
        }
    }
    prof_buffer_sort(rows, sizeof(prof_waiter_total), compare_waiters);
    bool failed = totals.failed || rows->failed;
    prof_map_free(&totals);
    return !failed;
}
