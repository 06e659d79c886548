#include "allocators/jemalloc.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/types.h>

#include "allocators/allocator.h"
#include "base/memory.h"
#include "base/thread.h"

#define PROBE_SIZE 4096
#define LARGEST_LG_SAMPLE 40

static int (*mallctl)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

static bool get(const char *name, void *value, size_t size)
{
    return mallctl(name, value, &size, NULL, 0) == 0;
}

bool prof_jemalloc_flag(const char *name)
{
    bool value;
    return get(name, &value, sizeof(value)) && value;
}

bool prof_jemalloc_set_sampling(bool is_on, bool *was_on)
{
    size_t size = sizeof(*was_on);
    return mallctl("prof.active", was_on, &size, &is_on, sizeof(is_on)) == 0;
}

bool prof_jemalloc_dump(const char *path)
{
    return mallctl("prof.dump", NULL, NULL, &path, sizeof(path)) == 0;
}

static bool read_totals(int64_t totals[PROF_MOST_TOTALS])
{
    static const char *const names[] = {"stats.allocated", "stats.mapped",   "stats.active",
                                        "stats.resident",  "stats.metadata", "stats.retained"};
    uint64_t epoch = 1;

    /* The statistics are a copy, which this renews. */
    if (mallctl("epoch", NULL, NULL, &epoch, sizeof(epoch)) != 0) {
        return false;
    }
    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        size_t bytes;
        if (!get(names[i], &bytes, sizeof(bytes))) {
            return false;
        }
        totals[i] = (int64_t)bytes;
    }
    return true;
}

static void append(void *out, const char *text)
{
    prof_buffer_puts(out, text);
}

static void write_report(prof_buffer *out)
{
    void (*print)(void (*)(void *, const char *), void *, const char *) =
        dlsym(RTLD_DEFAULT, "malloc_stats_print");

    if (print != NULL) {
        print(append, out, "ax"); /* without each arena's own tables, and without mutexes */
    }
}

static void write_settings(prof_json object)
{
    static const char *const flags[] = {
        "config.prof",    "opt.prof",   "opt.prof_active",       "prof.active",
        "opt.prof_accum", "opt.tcache", "opt.background_thread",
    };
    static const char *const numbers[] = {"prof.lg_sample", "opt.dirty_decay_ms",
                                          "opt.muzzy_decay_ms"};
    unsigned arenas;
    ssize_t number;

    for (size_t i = 0; i < PROF_COUNT_OF(flags); i++) {
        prof_json_bool(object, flags[i], prof_jemalloc_flag(flags[i]));
    }
    for (size_t i = 0; i < PROF_COUNT_OF(numbers); i++) {
        if (get(numbers[i], &number, sizeof(number))) {
            prof_json_integer(object, numbers[i], number);
        }
    }
    if (get("opt.narenas", &arenas, sizeof(arenas))) {
        prof_json_integer(object, "opt.narenas", arenas);
    }
}

/* It may be loaded and yet serve nothing, as when only a module links it. NULL if so. */
static const char *prove(void)
{
    uint64_t before;
    uint64_t after;

    if (!get("thread.allocated", &before, sizeof(before))) {
        return prof_library_has_malloc(mallctl) ? "the loader binds malloc to it" : NULL;
    }
    void *volatile probe = malloc(PROBE_SIZE);
    free(probe);
    bool has_moved = get("thread.allocated", &after, sizeof(after)) && after - before >= PROBE_SIZE;
    return has_moved ? "a test malloc moved its thread.allocated counter" : NULL;
}

static int64_t sample_period(void)
{
    size_t shift;
    bool can_sample = prof_jemalloc_flag("opt.prof") &&
                      prof_jemalloc_flag("opt.prof_thread_active_init") &&
                      get("prof.lg_sample", &shift, sizeof(shift)) && shift <= LARGEST_LG_SAMPLE;

    return can_sample ? INT64_C(1) << shift : 0;
}

/* With prof_accum, jemalloc never frees its record of a thread that it has sampled. */
static void exempt_thread(void)
{
    bool is_sampled = false;
    mallctl("thread.prof.active", NULL, NULL, &is_sampled, sizeof(is_sampled));
}

bool prof_jemalloc_detect(prof_allocator *allocator)
{
    mallctl = dlsym(RTLD_DEFAULT, "mallctl");
    const char *proof = mallctl != NULL ? prove() : NULL;
    if (proof == NULL) {
        return false;
    }
    int64_t period = sample_period();
    prof_thread_prepare = period > 0 ? exempt_thread : NULL;
    *allocator = (prof_allocator){
        .kind = PROF_ALLOCATOR_JEMALLOC,
        .name = "jemalloc",
        .proof = proof,
        .code = mallctl,
        .sample_period = period,
        .samples_from_start = period > 0 && prof_jemalloc_flag("opt.prof_active"),
        .counts_freed = period > 0 && prof_jemalloc_flag("opt.prof_accum"),
        .total_names = {PROF_COMMON_TOTALS, "active_bytes", "resident_bytes", "metadata_bytes",
                        "retained_bytes"},
        .read_totals = read_totals,
        .write_report = write_report,
        .write_settings = write_settings,
    };
    get("version", &allocator->version, sizeof(allocator->version));
    return true;
}
