#include "support/day.h"

#include <stdlib.h>

#include "directory/retention.h"
#include "render/saved.h"

#define DEPTH 30
#define SHARED_DEPTH 20
#define FUNCTIONS 3000
#define LOCATIONS 20
#define PID 101
#define TIDY_PERIOD (600 * PROF_SECOND)

static uint32_t add_site(prof_profile *profile, uint32_t object, unsigned number)
{
    uint32_t site = prof_profile_add_site(profile, object, 16 * number);

    if (prof_profile_site(profile, site)->function == PROF_NO_INDEX) {
        const char *name = prof_profile_printf(profile, "made_up_function_%u", number);
        prof_profile_site(profile, site)->function =
            prof_profile_add_function(profile, name, name, "nginx", PROF_NAMED_BY_SYMBOL);
    }
    return site;
}

void day_make_step(prof_profile *profile, prof_file *file, uint64_t series, int64_t from_unix_ns,
                   size_t samples)
{
    prof_object_identity identity = {.is_main = 1, .text_end = 1 << 20};
    uint32_t object = prof_profile_add_object(profile, &identity, "/made/up/nginx");
    uint64_t id = series + (uint64_t)(from_unix_ns / DAY_STEP);
    int64_t cpu_ns = (int64_t)samples * DAY_PERIOD;
    prof_worker worker = {.pid = PID, .delivered = true, .kernel_cpu_ns = cpu_ns};
    prof_labels labels = {.server = prof_profile_text(profile, "example.org"),
                          .location = prof_profile_text(profile, "/0/"),
                          .pid = PID};
    unsigned seed = (unsigned)id;

    *file =
        (prof_file){PROF_FILE_RECENT, 0, from_unix_ns, id, id, series, DAY_STEP, .cpu_ns = cpu_ns};
    profile->engine = "timer";
    profile->started_unix_ns = from_unix_ns;
    profile->duration_ns = profile->span_ns = DAY_STEP;
    profile->period = DAY_PERIOD;
    prof_buffer_append(&profile->workers, &worker, sizeof(worker));
    prof_profile_add_requests(profile, &labels)->count = DAY_REQUESTS;
    for (size_t i = 0; i < samples; i++) {
        unsigned location = (unsigned)rand_r(&seed) % LOCATIONS;
        unsigned function = location;
        uint32_t sites[DEPTH];

        /* Each function beyond the shared ones has three callees. */
        for (unsigned depth = 0; depth < DEPTH; depth++) {
            unsigned callee = depth < SHARED_DEPTH ? 0 : (unsigned)rand_r(&seed) % 3;
            function = (function * 31 + 7 + callee) % FUNCTIONS;
            sites[DEPTH - 1 - depth] = add_site(profile, object, function);
        }
        labels.location = prof_profile_printf(profile, "/%u/", location);
        prof_profile_add_sample(profile, sites, DEPTH, &labels)->amount =
            (prof_amount){1, DAY_PERIOD};
    }
}

bool day_record(uint64_t series, int64_t from_unix_ns, int64_t until_unix_ns, size_t samples,
                prof_error *error)
{
    bool succeeded = true;

    for (int64_t at = from_unix_ns; succeeded && at < until_unix_ns; at += DAY_STEP) {
        prof_buffer bytes = {0};
        prof_profile profile;
        prof_file file;

        prof_profile_init(&profile);
        day_make_step(&profile, &file, series, at, samples);
        succeeded =
            prof_saved_write(&profile, SIZE_MAX, &bytes) && prof_file_write(&file, &bytes, error) &&
            ((at + DAY_STEP) % TIDY_PERIOD != 0 || prof_directory_tidy(at + DAY_STEP, error));
        prof_profile_free(&profile);
        prof_buffer_free(&bytes);
    }
    return succeeded;
}
