#include "base/loader.h"

#include <pthread.h>

static pthread_mutex_t listing = PTHREAD_MUTEX_INITIALIZER;

static void hold(void)
{
    pthread_mutex_lock(&listing);
}

static void release(void)
{
    pthread_mutex_unlock(&listing);
}

static void keep_forks_out(void)
{
    pthread_atfork(hold, release, release);
}

int prof_loader_each(prof_loader_visitor *visit, void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, keep_forks_out);
    hold();
    int result = dl_iterate_phdr(visit, context);
    release();
    return result;
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = info->dlpi_subs;
    return 1;
}

uint64_t prof_loader_unloads(void)
{
    uint64_t count = 0;

    prof_loader_each(read_unloads, &count);
    return count;
}
