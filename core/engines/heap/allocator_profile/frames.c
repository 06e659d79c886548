#include "engines/heap/allocator_profile/frames.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>

#include "allocators/allocator.h"
#include "base/loader.h"
#include "base/thread.h"
#include "unwind/unwind.h"

/* Object ids. A library that is linked into the program has 0, or it would match the server too. */
static uint32_t allocator_object;
static uint32_t profiler_object;
static uint32_t thread_library;
static uint32_t loader;
static uint32_t program;

typedef struct {
    const uintptr_t *addresses;
    size_t length;
    prof_frame *frames;
    size_t depth;
    bool is_own_work;
} conversion;

static uint32_t library_at(uintptr_t address)
{
    uint32_t object = prof_frame_object(prof_unwind_locate(address));
    return object != program ? object : 0;
}

static void prepare(void)
{
    program = prof_frame_object(prof_unwind_locate(getauxval(AT_ENTRY)));
    loader = library_at((uintptr_t)dlsym(RTLD_DEFAULT, "__tls_get_addr"));
    thread_library = library_at((uintptr_t)pthread_create);
    allocator_object = library_at((uintptr_t)prof_allocator_find()->code);
    profiler_object = library_at((uintptr_t)prepare);
}

/*
 * These addresses are on no live stack, so another thread could be unloading their library. The
 * loader unmaps nothing during this callback.
 */
static int locate_all(struct dl_phdr_info *info, size_t size, void *context)
{
    conversion *work = context;

    (void)info;
    (void)size;
    for (size_t i = 0; i < work->length; i++) {
        uintptr_t call = work->addresses[i] - 1;
        work->is_own_work |= prof_is_own_work(call);
        if (!prof_unwind_is_transparent(call)) {
            work->frames[work->depth++] = prof_unwind_locate(call);
        }
    }
    return 1;
}

static bool is_in(prof_frame frame, uint32_t object)
{
    return object != 0 && prof_frame_object(frame) == object;
}

/* A whole stack ends where the program or a thread starts, or in the loader for a constructor. */
static bool is_outermost(prof_frame frame)
{
    return is_in(frame, program) || is_in(frame, thread_library) || is_in(frame, loader);
}

size_t prof_dump_frames(const uintptr_t *addresses, size_t depth, size_t depth_limit,
                        prof_frame frames[PROF_MAX_DEPTH])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    conversion work = {addresses, depth, frames, 0, false};
    bool is_truncated = depth >= depth_limit;
    size_t first = 0;

    pthread_once(&once, prepare);
    prof_loader_each(locate_all, &work);
    depth = work.depth;
    if (work.is_own_work) {
        return 0;
    }
    /* The profiler's frames here are the hooks of a builtin capture that runs alongside. */
    while (first < depth &&
           (is_in(frames[first], allocator_object) || is_in(frames[first], profiler_object))) {
        first++;
    }
    depth -= first;
    memmove(frames, frames + first, depth * sizeof(*frames));
    if (is_truncated) {
        frames[depth++] = PROF_FRAME_TRUNCATED;
    } else if (depth == 0 || !is_outermost(frames[depth - 1])) {
        frames[depth++] = PROF_FRAME_UNWIND_STOPPED;
    }
    return depth;
}
