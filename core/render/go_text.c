/* What Go answers to debug=1: a line of numbers for each stack, then its frames as comments. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "render/address.h"
#include "render/legacy.h"
#include "render/merge.h"
#include "render/render.h"

static int heaviest_first(const void *left, const void *right)
{
    const prof_sample *a = *(const prof_sample *const *)left;
    const prof_sample *b = *(const prof_sample *const *)right;

    if (a->amount.value != b->amount.value) {
        return a->amount.value > b->amount.value ? -1 : 1;
    }
    if (a->allocated.value != b->allocated.value) {
        return a->allocated.value > b->allocated.value ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static bool is_memory(const prof_profile *profile)
{
    return prof_events[profile->event].unit == PROF_UNIT_BYTES;
}

static void write_heading(prof_buffer *out, const prof_profile *profile, const prof_map *samples)
{
    int64_t total = 0;

    if (is_memory(profile)) {
        prof_legacy_heap_heading(out, profile);
    } else if (prof_profile_is_of_waits(profile)) {
        /* A cycle is a nanosecond. With no sampling period, clients scale nothing. */
        prof_buffer_printf(out, "--- %s:\ncycles/second=1000000000\n",
                           profile->event == PROF_EVENT_LOCK ? "mutex" : "contention");
    } else {
        for (uint32_t i = 0; i < samples->count; i++) {
            total += ((const prof_sample *)prof_map_value(samples, i))->amount.value;
        }
        prof_buffer_printf(out, "%s_%s profile: total %" PRId64 "\n",
                           prof_events[profile->event].name,
                           prof_unit_name(prof_events[profile->event].unit), total);
    }
}

static void write_frame(prof_buffer *out, const prof_profile *profile, const prof_site *site)
{
    const prof_function *function = prof_profile_function(profile, site->function);

    prof_buffer_printf(out, "#\t0x%" PRIx64 "\t%s", prof_site_address(profile, site),
                       function->name);
    if (site->line != 0) {
        prof_buffer_printf(out, "\t%s:%" PRIu32, site->file, site->line);
    } else if (site->object != PROF_NO_INDEX) {
        prof_buffer_printf(out, "\t%s", function->object_name);
    }
    prof_buffer_putc(out, '\n');
}

static void write_sample(prof_buffer *out, const prof_profile *profile, const prof_sample *sample)
{
    if (is_memory(profile)) {
        prof_legacy_heap_amounts(out, profile, sample);
    } else if (prof_profile_is_of_waits(profile)) {
        prof_buffer_printf(out, "%" PRId64 " %" PRId64 " ", sample->amount.value,
                           sample->amount.count);
    } else {
        prof_buffer_printf(out, "%" PRId64 " ", sample->amount.value);
    }
    prof_legacy_stack(out, profile, sample);
    for (size_t i = 0; i < sample->depth; i++) {
        write_frame(out, profile, prof_profile_site(profile, sample->sites[i]));
    }
    prof_buffer_putc(out, '\n');
}

bool prof_render_go_text(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    prof_map samples = prof_merge_samples(profile, &(prof_view){0});
    const void **sorted = prof_alloc(samples.count, sizeof(*sorted));

    (void)view;
    out->failed |= samples.failed || sorted == NULL;
    if (!out->failed) {
        for (uint32_t i = 0; i < samples.count; i++) {
            sorted[i] = prof_map_value(&samples, i);
        }
        qsort(sorted, samples.count, sizeof(*sorted), heaviest_first);
        write_heading(out, profile, &samples);
        for (uint32_t i = 0; i < samples.count; i++) {
            write_sample(out, profile, sorted[i]);
        }
        prof_legacy_notes(out, profile);
    }
    prof_free(sorted);
    prof_map_free(&samples);
    return !out->failed;
}
