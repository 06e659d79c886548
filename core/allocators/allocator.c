#include "allocators/allocator.h"

#include <dlfcn.h>
#include <pthread.h>

static prof_allocator found;

bool prof_library_has_malloc(const void *code)
{
    Dl_info library;
    Dl_info provider;

    return dladdr(code, &library) != 0 && dladdr(dlsym(RTLD_DEFAULT, "malloc"), &provider) != 0 &&
           library.dli_fbase == provider.dli_fbase;
}

static const char *other_name(void)
{
#ifndef __GLIBC__
    if (prof_library_has_malloc(dlsym(RTLD_DEFAULT, "__libc_start_main"))) {
        return "musl";
    }
#endif
    return "other";
}

static void detect(void)
{
    Dl_info library;

    if (!prof_jemalloc_detect(&found) && !prof_tcmalloc_detect(&found) &&
        !prof_glibc_detect(&found)) {
        found = (prof_allocator){
            .name = other_name(),
            .proof = "the loader binds malloc to this library",
            .code = dlsym(RTLD_DEFAULT, "malloc"),
        };
    }
    if (dladdr(found.code, &library) != 0) {
        found.library = library.dli_fname;
    }
    dlerror(); /* or the server would take a failed look-up of ours for its own */
}

const prof_allocator *prof_allocator_find(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, detect);
    return &found;
}
