/* The calls that most memory came through, in format=text. */
#include "render/screen.h"

#include "render/columns.h"
#include "render/quantity.h"

#define FRAMES 8
#define LONGEST_NAME 48
#define MAX_LINES 3

/* The innermost functions of a stack, leaf first, then PROF_NO_INDEX. */
typedef struct {
    uint32_t functions[FRAMES];
} calls;

static calls calls_of(const prof_profile *profile, const prof_sample *sample)
{
    calls inner;

    for (uint32_t i = 0; i < FRAMES; i++) {
        inner.functions[i] = i < sample->depth
                                 ? prof_profile_site(profile, sample->sites[i])->function
                                 : PROF_NO_INDEX;
    }
    return inner;
}

static void describe(prof_buffer *text, const prof_profile *profile, const calls *inner)
{
    for (size_t i = 0; i < FRAMES && inner->functions[i] != PROF_NO_INDEX; i++) {
        const prof_function *function = prof_profile_function(profile, inner->functions[i]);

        prof_buffer_puts(text, i > 0 ? " < " : "");
        (function->naming == PROF_NAMED_BY_SCRIPT
             ? prof_columns_fit_script
             : prof_columns_fit_function)(text, function->name, LONGEST_NAME);
    }
}

size_t prof_largest_write(prof_buffer *out, const prof_profile *profile, const prof_view *view,
                          size_t width)
{
    prof_map sums = PROF_MAP_OF(int64_t);
    prof_buffer text = {0};
    calls largest = {0};
    int64_t most = 0;
    int64_t total = 0;
    size_t lines = 0;

    if (prof_events[profile->event].unit != PROF_UNIT_BYTES || profile->base_id != 0) {
        return 0;
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        int64_t weight = prof_view_weigh(view, sample->amount);
        calls inner = calls_of(profile, sample);
        bool is_new;
        int64_t *sum = prof_map_slot(&sums, &inner, sizeof(inner), &is_new);

        total += weight;
        if (sum != NULL && (*sum += weight) > most) {
            most = *sum;
            largest = inner;
        }
    }
    if (most > 0) {
        prof_buffer_printf(&text, "Largest stack, %s: ", prof_share_of(most, total).text);
        describe(&text, profile, &largest);
        lines = prof_columns_wrap(out, "", prof_buffer_text(&text), width, MAX_LINES);
    }
    out->failed |= sums.failed || text.failed;
    prof_map_free(&sums);
    prof_buffer_free(&text);
    return lines;
}
