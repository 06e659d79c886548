/* A byte that chooses a format and a view, then a saved profile. What is read must render. */
#include "fuzz.h"

#include "profile/audit.h"
#include "profile/combine.h"
#include "profile/load_recent.h"
#include "render/render.h"
#include "render/saved.h"

static void show(prof_profile *profile, uint8_t choice)
{
    prof_view view = {.reverse = (choice & 16) != 0, .frames = choice / 32 % PROF_FRAMES_END};
    prof_buffer out = {0};

    view.groups[0] = PROF_GROUP_PID;
    view.group_count = choice / 8 % 2;
    prof_audit(profile);
    assert(prof_view_filter(profile, &view));
    assert(prof_formats[choice % PROF_FORMAT_END].render(profile, &view, &out));
    prof_buffer_free(&out);
}

/* As the steps of the recent past are added up, where one that is refused costs only itself. */
static void add_as_steps(const uint8_t *data, size_t size)
{
    prof_profile sum;
    prof_error error;
    bool is_added = true;

    prof_profile_init(&sum);
    sum.period = 1;
    for (int i = 0; i < 2 && is_added; i++) {
        size_t first = prof_profile_sample_count(&sum);
        prof_profile step;

        prof_profile_init(&step);
        if (prof_saved_read_step(&step, &sum, data + 1, size - 1, &error)) {
            is_added = prof_combine_count(&sum, first, &error) &&
                       prof_load_saved_segment(&sum, &step, &error);
        } else {
            prof_buffer_truncate(&sum.samples, first * sizeof(prof_sample));
        }
        prof_profile_free(&step);
    }
    if (is_added) {
        show(&sum, data[0]);
    }
    prof_profile_free(&sum);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_profile saved;
    prof_profile sum;
    prof_error error;

    if (size == 0) {
        return 0;
    }
    prof_profile_init(&saved);
    prof_saved_read_heading(&saved, data + 1, size - 1, &error);
    prof_profile_free(&saved);

    prof_profile_init(&saved);
    prof_profile_init(&sum);
    if (prof_saved_read(&saved, data + 1, size - 1, &error)) {
        bool is_added = true;

        for (int i = 0; i < 2 && is_added; i++) {
            is_added = prof_load_saved_segment(&sum, &saved, &error);
        }
        if (is_added && prof_combine_base(&sum, &saved, 0.5, &error)) {
            sum.base_id = 1;
            show(&sum, data[0]);
        }
        show(&saved, data[0]);
    }
    prof_profile_free(&saved);
    prof_profile_free(&sum);
    add_as_steps(data, size);
    return 0;
}
