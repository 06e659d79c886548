/* gperftools' formats, which jeprof reads too: words for CPU, and lines for the heap. */
#include <inttypes.h>

#include "render/legacy.h"
#include "render/merge.h"
#include "render/render.h"

#define MICROSECOND 1000

/* Always 64 bits, in this machine's byte order: synthetic addresses need them. */
static void write_word(prof_buffer *out, uint64_t word)
{
    prof_buffer_append(out, &word, sizeof(word));
}

static void write_record(prof_buffer *out, const prof_profile *profile, const prof_sample *sample,
                         int64_t count, size_t depth)
{
    write_word(out, (uint64_t)count);
    write_word(out, depth);
    for (size_t i = 0; i < depth; i++) {
        write_word(out, prof_legacy_address(profile, sample, i));
    }
}

static void write_cpu(prof_buffer *out, const prof_profile *profile, const prof_map *samples)
{
    int64_t period_us = profile->period > MICROSECOND ? profile->period / MICROSECOND : 1;
    int64_t period = period_us * MICROSECOND;
    const uint64_t heading[] = {0, 3, 0, (uint64_t)period_us, 0};
    const uint64_t ending[] = {0, 1, 0};

    /* A record counts whole periods. What one leaves over goes to the next, so the total holds. */
    int64_t carried = period / 2;

    prof_buffer_append(out, heading, sizeof(heading));
    for (uint32_t i = 0; i < samples->count; i++) {
        const prof_sample *sample = prof_map_value(samples, i);
        carried += sample->amount.value;
        if (carried >= period) {
            write_record(out, profile, sample, carried / period, sample->depth);
            carried %= period;
        }
    }
    /* The Perl clients drop callers that all stacks share. An empty stack with none stops that. */
    if (samples->count > 0) {
        write_record(out, profile, prof_map_value(samples, 0), 0, 1);
    }
    prof_buffer_append(out, ending, sizeof(ending));
}

static void write_heap(prof_buffer *out, const prof_profile *profile, const prof_map *samples)
{
    prof_legacy_heap_heading(out, profile, samples);
    for (uint32_t i = 0; i < samples->count; i++) {
        const prof_sample *sample = prof_map_value(samples, i);
        prof_legacy_heap_amounts(out, profile, sample);
        prof_legacy_stack(out, profile, sample);
    }
}

static void write_mapping(prof_buffer *out, const prof_object *object)
{
    prof_buffer_printf(out, "%" PRIx64 "-%" PRIx64 " r-xp %08" PRIx64 " 00:00 0 %s\n",
                       object->base + object->identity.text_start,
                       object->base + object->identity.text_end, object->identity.text_offset,
                       object->path);
}

static void write_trailer(prof_buffer *out, const prof_profile *profile)
{
    /* jeprof looks for the mappings in a CPU profile's binary part too: that line must end. */
    prof_buffer_putc(out, '\n');
    prof_legacy_notes(out, profile);
    prof_buffer_puts(out, "MAPPED_LIBRARIES:\n");
    for (int main_pass = 1; main_pass >= 0; main_pass--) {
        for (uint32_t i = 0; i < profile->objects.count; i++) {
            const prof_object *object = prof_profile_object(profile, i);
            if ((object->identity.is_main != 0) == main_pass) {
                write_mapping(out, object);
            }
        }
    }
}

bool prof_render_raw(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    prof_map samples = prof_merge_samples(profile, &(prof_view){0});

    (void)view;
    if (profile->event == PROF_EVENT_CPU) {
        write_cpu(out, profile, &samples);
    } else {
        write_heap(out, profile, &samples);
    }
    write_trailer(out, profile);
    out->failed |= samples.failed;
    prof_map_free(&samples);
    return !out->failed;
}
