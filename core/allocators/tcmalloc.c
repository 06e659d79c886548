#include "allocators/tcmalloc.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "allocators/allocator.h"
#include "base/memory.h"

#define PROBE_SIZE 4096
#define OWNED 1 /* MallocExtension::kOwned */
#define REPORT_SIZE 32768
#define UNSAMPLED_START ((size_t)16 << 20)
#define FILLER_SIZE ((size_t)128 << 10)

/* A virtual table starts with an offset and type information. MallocExtension's has 29 methods. */
#define VTABLE_HEADER 2
#define SEARCHED_METHODS 29

typedef uintptr_t *stack_reader(void *extension, int *period);

static int (*get_property)(const char *name, size_t *value);
static size_t (*block_size)(void *block);
static void (*delete_array)(void *block);
static void *extension;
static stack_reader *read_stack_traces;

/*
 * The sampler has no C API. MallocExtension::ReadStackTraces is what GetHeapSample prints, without
 * a std::string that could throw through the server. It is virtual, so we find its place in the
 * base class's table, and take what the instance has in the same place.
 */
static bool find_sampler(void)
{
    void *(*instance)(void) = dlsym(RTLD_DEFAULT, "_ZN15MallocExtension8instanceEv");
    void *const *base_table = dlsym(RTLD_DEFAULT, "_ZTV15MallocExtension");
    void *base_method = dlsym(RTLD_DEFAULT, "_ZN15MallocExtension15ReadStackTracesEPi");
    size_t matches = 0;
    size_t place = 0;

    block_size = dlsym(RTLD_DEFAULT, "tc_malloc_size");
    delete_array = dlsym(RTLD_DEFAULT, "tc_deletearray");
    if (instance == NULL || base_table == NULL || base_method == NULL || block_size == NULL ||
        delete_array == NULL) {
        return false;
    }
    for (size_t i = 0; i < SEARCHED_METHODS; i++) {
        if (base_table[VTABLE_HEADER + i] == base_method) {
            place = i;
            matches++;
        }
    }
    /* A linker that folds identical functions leaves the place in doubt. */
    if (matches != 1) {
        return false;
    }
    extension = instance();
    read_stack_traces = (*(stack_reader *const *const *)extension)[place];
    return true;
}

bool prof_tcmalloc_has_sampler(void)
{
    return read_stack_traces != NULL;
}

prof_tcmalloc_samples prof_tcmalloc_read_samples(void)
{
    prof_tcmalloc_samples samples = {0};

    samples.words = read_stack_traces(extension, &samples.period);
    if (samples.words != NULL) {
        samples.length = block_size(samples.words) / sizeof(uintptr_t);
    }
    return samples;
}

void prof_tcmalloc_free_samples(prof_tcmalloc_samples *samples)
{
    delete_array(samples->words);
    *samples = (prof_tcmalloc_samples){0};
}

/*
 * The main thread's sampler begins before tcmalloc has read its settings. Sampling is off then, so
 * it sets out to skip 16 MiB, and every worker inherits what is left of that.
 */
static void use_up_unsampled_start(void)
{
    for (size_t used = 0; used < UNSAMPLED_START; used += FILLER_SIZE) {
        void *volatile filler = malloc(FILLER_SIZE);
        free(filler);
    }
}

/* The environment cannot tell: nginx has cleared it. */
static int64_t sample_period(void)
{
    if (!find_sampler()) {
        return 0;
    }
    prof_tcmalloc_samples samples = prof_tcmalloc_read_samples();
    int period = samples.period;

    prof_tcmalloc_free_samples(&samples);
    return period > 0 ? period : 0;
}

static bool read_totals(int64_t totals[PROF_MOST_TOTALS])
{
    static const char *const names[] = {
        "generic.current_allocated_bytes",  "generic.heap_size",
        "tcmalloc.pageheap_unmapped_bytes", "tcmalloc.pageheap_free_bytes",
        "tcmalloc.thread_cache_free_bytes", "tcmalloc.central_cache_free_bytes",
    };

    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        size_t bytes;
        if (!get_property(names[i], &bytes)) {
            return false;
        }
        totals[i] = (int64_t)bytes;
    }
    totals[PROF_TOTAL_HELD] -= totals[2]; /* heap_size includes what it has given back */
    return true;
}

static void write_report(prof_buffer *out)
{
    void (*get_stats)(char *, int) = dlsym(RTLD_DEFAULT, "MallocExtension_GetStats");
    size_t start = out->length;
    char *text = get_stats != NULL ? prof_buffer_extend(out, REPORT_SIZE) : NULL;

    if (text != NULL) {
        get_stats(text, REPORT_SIZE);
        prof_buffer_truncate(out, start + strnlen(text, REPORT_SIZE));
    }
}

static void write_settings(prof_json object)
{
    static const char *const names[] = {"tcmalloc.max_total_thread_cache_bytes",
                                        "tcmalloc.aggressive_memory_decommit"};
    size_t value;

    prof_json_integer(object, "TCMALLOC_SAMPLE_PARAMETER", prof_allocator_find()->sample_period);
    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        if (get_property(names[i], &value)) {
            prof_json_integer(object, names[i], (int64_t)value);
        }
    }
}

static bool serves_malloc(void)
{
    int (*ownership)(void *) = dlsym(RTLD_DEFAULT, "MallocExtension_GetOwnership");
    void *probe = ownership != NULL ? malloc(PROBE_SIZE) : NULL;
    bool is_owned = probe != NULL && ownership(probe) == OWNED;

    free(probe);
    return is_owned;
}

bool prof_tcmalloc_detect(prof_allocator *allocator)
{
    const char *(*version)(int *, int *, const char **) = dlsym(RTLD_DEFAULT, "tc_version");

    get_property = dlsym(RTLD_DEFAULT, "MallocExtension_GetNumericProperty");
    if (version == NULL || get_property == NULL || !serves_malloc()) {
        return false;
    }
    bool is_minimal = dlsym(RTLD_DEFAULT, "HeapProfilerStart") == NULL;
    int64_t period = is_minimal ? 0 : sample_period();
    if (period > 0) {
        use_up_unsampled_start();
    }
    *allocator = (prof_allocator){
        .kind = is_minimal ? PROF_ALLOCATOR_TCMALLOC_MINIMAL : PROF_ALLOCATOR_TCMALLOC,
        .name = is_minimal ? "tcmalloc_minimal" : "tcmalloc",
        .version = version(NULL, NULL, NULL),
        .proof = "it owns the block that a test malloc returned",
        .code = version,
        .sample_period = period,
        .samples_from_start = period > 0,
        .total_names = {PROF_COMMON_TOTALS, "unmapped_bytes", "page_heap_free_bytes",
                        "thread_cache_free_bytes", "central_cache_free_bytes"},
        .read_totals = read_totals,
        .write_report = write_report,
        .write_settings = write_settings,
    };
    return true;
}
