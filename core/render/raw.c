/* gperftools' formats, which jeprof reads too: words for CPU, and lines for the heap. */
#include <inttypes.h>

#include "render/legacy.h"
#include "render/packed.h"
#include "render/render.h"

#define MICROSECOND 1000

/* Equal stacks have equal pointers. */
typedef struct {
    const uint32_t *sites;
    size_t depth;
} stack_key;

typedef struct {
    prof_amount amount;
    prof_amount allocated;
} stack_sum;

/* Adds the samples up by stack, in less than half the memory that prof_merge_samples takes. */
static prof_map sum_by_stack(const prof_profile *profile)
{
    prof_map sums = PROF_MAP_OF(stack_sum);

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        stack_key key = {sample->sites, sample->depth};
        stack_sum *sum = prof_map_slot(&sums, &key, sizeof(key), NULL);

        if (sum != NULL) {
            sum->amount.count += sample->amount.count;
            sum->amount.value += sample->amount.value;
            sum->allocated.count += sample->allocated.count;
            sum->allocated.value += sample->allocated.value;
        }
    }
    return sums;
}

static prof_sample sample_at(const prof_map *sums, uint32_t index)
{
    const stack_key *key = prof_map_key(sums, index);
    const stack_sum *sum = prof_map_value(sums, index);

    return (prof_sample){.sites = key->sites,
                         .depth = (uint32_t)key->depth,
                         .amount = sum->amount,
                         .allocated = sum->allocated};
}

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

static void write_cpu(prof_buffer *out, prof_packed *packed, const prof_profile *profile,
                      const prof_map *samples)
{
    int64_t period_us = profile->period > MICROSECOND ? profile->period / MICROSECOND : 1;
    int64_t period = period_us * MICROSECOND;
    const uint64_t heading[] = {0, 3, 0, (uint64_t)period_us, 0};
    const uint64_t ending[] = {0, 1, 0};

    /* A record counts whole periods. What one leaves over goes to the next, so the total holds. */
    int64_t carried = period / 2;

    prof_buffer_append(out, heading, sizeof(heading));
    for (uint32_t i = 0; i < samples->count; i++) {
        prof_sample sample = sample_at(samples, i);
        carried += sample.amount.value;
        if (carried >= period) {
            write_record(out, profile, &sample, carried / period, sample.depth);
            prof_pack(packed, out);
            carried %= period;
        }
    }
    /* The Perl clients drop callers that all stacks share. An empty stack with none stops that. */
    if (samples->count > 0) {
        prof_sample first = sample_at(samples, 0);
        write_record(out, profile, &first, 0, 1);
    }
    prof_buffer_append(out, ending, sizeof(ending));
}

static void write_heap(prof_buffer *out, prof_packed *packed, const prof_profile *profile,
                       const prof_map *samples)
{
    prof_legacy_heap_heading(out, profile);
    for (uint32_t i = 0; i < samples->count; i++) {
        prof_sample sample = sample_at(samples, i);
        prof_legacy_heap_amounts(out, profile, &sample);
        prof_legacy_stack(out, profile, &sample);
        prof_pack(packed, out);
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
    prof_map samples = sum_by_stack(profile);

    if (profile->event == PROF_EVENT_CPU) {
        write_cpu(out, view->packed, profile, &samples);
    } else {
        write_heap(out, view->packed, profile, &samples);
    }
    write_trailer(out, profile);
    out->failed |= samples.failed;
    prof_map_free(&samples);
    return !out->failed;
}
