/* The master's one job: mapping the shared memory. */
#include "profiler.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "host/host.h"
#include "store/region.h"

static void map_fresh(prof_memory *memory, const prof_config *config)
{
    size_t size = config->memory;
    void *base =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) {
        prof_log(PROF_LOG_WARNING,
                 "the profiler is off: mmap(%zu) failed (%s); give it less memory", size,
                 strerror(errno));
        *memory = (prof_memory){0};
        return;
    }
    *memory = (prof_memory){
        .layout = PROF_LAYOUT,
        .wake_fd = prof_process.host.has_event_loop ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1,
        .base = base,
        .size = size,
        .mapped_unix_ns = prof_clock_read(CLOCK_REALTIME),
    };
    /*
     * Counting from the time keeps ids growing across restarts. Masters that share a directory can
     * run side by side, so there each microsecond between their starts leaves room for one id.
     */
    int64_t unit = config->directory.path != NULL ? 1000 : PROF_MILLISECOND;
    prof_region_format(base, size, (uint64_t)(memory->mapped_unix_ns / unit));
}

void prof_memory_map(prof_memory *memory, const prof_config *config)
{
    prof_process.configured_ns = prof_now();
    if (memory->base != NULL && memory->layout != PROF_LAYOUT) {
        /* Workers of the other version keep their own mapping of it. */
        munmap(memory->base, memory->size);
        memory->base = NULL;
    }
    if (memory->base == NULL) {
        map_fresh(memory, config);
    } else if (memory->size != config->memory) {
        prof_log(PROF_LOG_WARNING, "%s stays at %zuk until the server is restarted",
                 prof_directive_name(PROF_DIRECTIVE_MEMORY), memory->size / 1024);
    }
}
