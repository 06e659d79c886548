#include "render/legacy.h"

#include <inttypes.h>

#include "render/address.h"

uint64_t prof_legacy_address(const prof_profile *profile, const prof_sample *sample, size_t frame)
{
    const prof_site *site = prof_profile_site(profile, sample->sites[frame]);

    /*
     * Clients take one off a caller's address, to get from the return to the call. Some do that to
     * the leaf too, which must not move it into the function before.
     */
    return prof_site_address(profile, site) + (frame > 0 || site->is_entry);
}

/* By hand, since printf would be most of the time that a large profile takes. */
static void write_address(prof_buffer *out, uint64_t address)
{
    char text[sizeof(" 0x") + 2 * sizeof(address)];
    char *start = text + sizeof(text);

    do {
        *--start = "0123456789abcdef"[address % 16];
    } while ((address /= 16) != 0);
    *--start = 'x';
    *--start = '0';
    *--start = ' ';
    prof_buffer_append(out, start, (size_t)(text + sizeof(text) - start));
}

void prof_legacy_stack(prof_buffer *out, const prof_profile *profile, const prof_sample *sample)
{
    prof_buffer_putc(out, '@');
    for (size_t i = 0; i < sample->depth; i++) {
        write_address(out, prof_legacy_address(profile, sample, i));
    }
    prof_buffer_putc(out, '\n');
}

/* Clients show the first pair unless asked, so an alloc profile has its amounts in both. */
void prof_legacy_heap_amounts(prof_buffer *out, const prof_profile *profile,
                              const prof_sample *sample)
{
    prof_amount allocated = profile->event == PROF_EVENT_ALLOC ? sample->amount
                            : profile->has_allocated           ? sample->allocated
                                                               : (prof_amount){0};

    prof_buffer_printf(out, "%" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "] ",
                       sample->amount.count, sample->amount.value, allocated.count,
                       allocated.value);
}

void prof_legacy_heap_heading(prof_buffer *out, const prof_profile *profile)
{
    prof_sample total = {0};

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        total.amount.count += sample->amount.count;
        total.amount.value += sample->amount.value;
        total.allocated.count += sample->allocated.count;
        total.allocated.value += sample->allocated.value;
    }
    prof_buffer_puts(out, "heap profile: ");
    prof_legacy_heap_amounts(out, profile, &total);
    /* Under "heap" or "heap_v2", clients would correct the amounts for sampling a second time. */
    prof_buffer_puts(out, "@ heapprofile\n");
}

void prof_legacy_notes(prof_buffer *out, const prof_profile *profile)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        prof_buffer_printf(out, "# %s\n", PROF_ITEMS(&profile->notes, const char *)[i]);
    }
}
