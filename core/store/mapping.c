/* The master's one job: mapping the shared memory. */
#include "profiler.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "store/region.h"

static char warning[256];

static const char *map_fresh(prof_memory *memory, size_t size, prof_server server)
{
    void *base =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) {
        snprintf(warning, sizeof(warning),
                 "the profiler is off: mmap(%zu) failed (%s); give it less memory", size,
                 strerror(errno));
        *memory = (prof_memory){0};
        return warning;
    }
    *memory = (prof_memory){
        .layout = PROF_LAYOUT,
        .wake_fd = server == PROF_SERVER_NGINX ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1,
        .base = base,
        .size = size,
        .mapped_unix_ns = prof_clock_read(CLOCK_REALTIME),
    };
    /* Counting from the time keeps ids growing across restarts. */
    prof_region_format(base, size, (uint64_t)(memory->mapped_unix_ns / PROF_MILLISECOND));
    return NULL;
}

const char *prof_memory_map(prof_memory *memory, const prof_config *config, prof_server server)
{
    if (memory->base != NULL && memory->layout != PROF_LAYOUT) {
        /* Workers of the other version keep their own mapping of it. */
        munmap(memory->base, memory->size);
        memory->base = NULL;
    }
    if (memory->base == NULL) {
        return map_fresh(memory, config->memory, server);
    }
    if (memory->size != config->memory) {
        snprintf(warning, sizeof(warning), "%s stays at %zuk until the server is restarted",
                 server == PROF_SERVER_NGINX ? "profiler_memory" : "ProfilerMemory",
                 memory->size / 1024);
        return warning;
    }
    return NULL;
}
