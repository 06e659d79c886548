#include "support/sketch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "support/unit.h"

#define PROGRAM "nginx"

void sketch_init(prof_profile *profile)
{
    prof_profile_init(profile);
    profile->id = 7;
    profile->event = PROF_EVENT_CPU;
    profile->engine = "timer";
    profile->software = "nginx/1.22.1";
    profile->started_unix_ns = 1700000000 * PROF_SECOND;
    profile->duration_ns = 10 * PROF_SECOND;
    profile->period = profile->base_period = SKETCH_PERIOD;
}

prof_labels sketch_labels(prof_profile *profile, const char *server, const char *location,
                          int32_t pid)
{
    return (prof_labels){
        .server = prof_profile_text(profile, server != NULL ? server : PROF_NO_LABEL),
        .location = prof_profile_text(profile, location != NULL ? location : PROF_NO_LABEL),
        .pid = pid,
        .thread = pid,
    };
}

static uint32_t add_object(prof_profile *profile, const char *name)
{
    uint64_t hash = prof_hash_bytes(0, name, strlen(name));
    prof_object_identity identity = {
        .build_id_length = sizeof(hash),
        .is_main = strcmp(name, PROGRAM) == 0,
        .text_start = 0x1000,
        .text_end = 0x10000000,
        .text_offset = 0x1000,
    };
    memcpy(identity.build_id, &hash, sizeof(hash));
    return prof_profile_add_object(profile, &identity,
                                   prof_profile_printf(profile, "/sketch/%s", name));
}

static uint32_t add_script_frame(prof_profile *profile, char *fields)
{
    prof_script script;

    script.language = strsep(&fields, "|");
    script.file = strsep(&fields, "|");
    script.name = strsep(&fields, "|");
    script.first_line = (uint32_t)strtoul(fields, &fields, 10);
    return prof_profile_add_script_site(profile, &script, (uint32_t)strtoul(fields + 1, NULL, 10));
}

static uint32_t add_frame(prof_profile *profile, char *frame)
{
    if (strncmp(frame, "lua|", 4) == 0 || strncmp(frame, "php|", 4) == 0) {
        return add_script_frame(profile, frame);
    }
    if (frame[0] == '[') {
        return prof_profile_add_marker_site(profile, frame);
    }
    const char *object_name = strchr(frame, '!') != NULL ? strsep(&frame, "!") : PROGRAM;
    uint32_t function =
        prof_profile_add_function(profile, frame, frame, object_name, PROF_NAMED_BY_SYMBOL);
    uint32_t site =
        prof_profile_add_site(profile, add_object(profile, object_name), 0x1000 + 16 * function);

    assert_false(prof_profile_failed(profile));
    prof_profile_site(profile, site)->function = function;
    return site;
}

static void add_worker(prof_profile *profile, int32_t pid)
{
    prof_worker worker = {.pid = pid, .delivered = true, .kernel_cpu_ns = -1};

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        if (PROF_ITEMS(&profile->workers, prof_worker)[i].pid == pid) {
            return;
        }
    }
    prof_buffer_append(&profile->workers, &worker, sizeof(worker));
}

prof_sample *sketch_add_labelled(prof_profile *profile, const char *stack, int64_t count,
                                 prof_labels labels)
{
    uint32_t sites[PROF_MAX_DEPTH];
    size_t leaf = PROF_MAX_DEPTH;
    prof_buffer copy = {0};

    prof_buffer_puts(&copy, stack);
    for (char *rest = copy.data; rest != NULL && leaf > 0;) {
        sites[--leaf] = add_frame(profile, strsep(&rest, ";"));
    }
    prof_buffer_free(&copy);
    add_worker(profile, labels.pid);

    prof_sample *sample =
        prof_profile_add_sample(profile, sites + leaf, PROF_MAX_DEPTH - leaf, &labels);
    assert_non_null(sample);
    sample->amount = (prof_amount){count, count * SKETCH_PERIOD};
    return sample;
}

prof_sample *sketch_add(prof_profile *profile, const char *stack, int64_t count)
{
    return sketch_add_labelled(profile, stack, count,
                               sketch_labels(profile, "example.org", "/", 101));
}

void sketch_add_change(prof_profile *profile, const char *stack, int64_t before, int64_t after)
{
    profile->base_id = 6;
    sketch_add(profile, stack, after);
    sketch_add(profile, stack, 0)->base = (prof_amount){before, before * SKETCH_PERIOD};
}

void sketch_add_requests(prof_profile *profile, const char *location, int64_t count)
{
    prof_labels labels = sketch_labels(profile, "example.org", location, 101);

    labels.thread = 0;
    prof_requests *requests = prof_profile_add_requests(profile, &labels);
    assert_non_null(requests);
    requests->count += count;
}

void sketch_add_random(prof_profile *profile, unsigned seed, size_t count)
{
    prof_buffer stack = {0};

    for (size_t i = 0; i < count; i++) {
        prof_buffer_truncate(&stack, 0);
        for (int left = rand_r(&seed) % 6; left >= 0; left--) {
            int function = rand_r(&seed) % 90;
            function %= rand_r(&seed) % 4 == 0 ? 90 : 3;
            prof_buffer_printf(&stack, "lib%d.so!f%d%s", function % 20, function,
                               left > 0 ? ";" : "");
        }
        const char *location = prof_profile_printf(profile, "/%d/", rand_r(&seed) % 30);
        prof_labels labels = sketch_labels(profile, i % 2 == 0 ? "a.example" : "b.example",
                                           location, 100 + rand_r(&seed) % 30);
        labels.thread += rand_r(&seed) % 2;
        sketch_add_labelled(profile, prof_buffer_text(&stack), 1 + rand_r(&seed) % 9, labels);
    }
    prof_buffer_free(&stack);
}

void sketch_assert_contains(const char *text, const char *part)
{
    if (strstr(text, part) == NULL) {
        fputs(text, stderr);
        fail_msg("expected \"%s\"", part);
    }
}

prof_buffer sketch_render(prof_renderer *render, prof_profile *profile, const prof_view *view)
{
    prof_buffer out = {0};

    assert_true(prof_view_filter(profile, view));
    assert_true(render(profile, view, &out));
    return out;
}

int sketch_setup(void **state)
{
    static sketch_fixture sketch;

    sketch_init(&sketch.profile);
    *state = &sketch;
    return 0;
}

int sketch_teardown(void **state)
{
    sketch_fixture *sketch = *state;

    prof_profile_free(&sketch->profile);
    prof_buffer_free(&sketch->out);
    return 0;
}

const char *sketch_show(sketch_fixture *sketch, prof_renderer *render, prof_view view)
{
    prof_buffer_free(&sketch->out);
    sketch->out = sketch_render(render, &sketch->profile, &view);
    return prof_buffer_text(&sketch->out);
}
