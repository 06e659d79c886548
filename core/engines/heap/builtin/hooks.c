#include "engines/heap/builtin/hooks.h"

#include <errno.h>
#include <sys/mman.h>

#include "engines/heap/builtin/accounting.h"
#include "engines/heap/builtin/lua.h"
#include "engines/heap/builtin/mappings.h"
#include "engines/heap/builtin/poisson.h"
#include "unwind/machine.h"

#undef mmap64 /* musl makes it a macro */

/* Hooks have a section to themselves, by which a tail call from an original is recognised. */
#define HOOK static __attribute__((section("prof_hooks")))
#define INLINE static inline __attribute__((always_inline))
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define ORIGINAL(type, name) ((type *)prof_originals.functions[PROF_HOOK_##name])

extern const char __start_prof_hooks[] __attribute__((visibility("hidden")));
extern const char __stop_prof_hooks[] __attribute__((visibility("hidden")));

/* Arguments travel in registers, so these also pass on those of any function that takes fewer. */
typedef void *allocate_function(size_t, size_t, size_t);
typedef void *resize_function(void *, size_t, size_t);
typedef void release_function(void *, size_t, size_t);

typedef int align_function(void **, size_t, size_t);
typedef void *map_function(void *, size_t, int, int, int, off_t);
typedef void *remap_function(void *, size_t, size_t, int, ...);
typedef int unmap_function(void *, size_t);

/* musl's calloc and posix_memalign get their memory through other functions that are hooked. */
static bool is_in_original(uintptr_t caller)
{
    for (size_t i = 0; i < PROF_FIRST_EXTRA_HOOK; i++) {
        if (caller - prof_originals.functions[i] < prof_originals.sizes[i]) {
            return true;
        }
    }
    return false;
}

/* Neither the profiler's own memory, nor what the allocator takes in order to hand it out. */
static bool is_the_servers(uintptr_t caller)
{
    return prof_own_work == 0 && prof_live_is_ours() && !is_in_original(caller) &&
           caller - prof_originals.allocator_start >= prof_originals.allocator_size &&
           (caller < (uintptr_t)__start_prof_hooks || caller > (uintptr_t)__stop_prof_hooks);
}

typedef enum {
    BLOCK,
    MAPPING,
    MAPPING_OR_FILE,
} origin;

PROF_SELDOM static void *sample(void *memory, size_t size, origin from, uintptr_t caller)
{
    int saved_errno = errno;
    prof_allocation allocation = {
        .address = (uintptr_t)memory,
        .size = size,
        .is_mapping = from != BLOCK,
        .caller = prof_strip_signature(caller),
    };

    if (prof_poisson_confirm() && is_the_servers(allocation.caller) &&
        (from != MAPPING_OR_FILE || prof_mapping_is_anonymous(allocation.address))) {
        allocation.key =
            from == BLOCK ? allocation.address : prof_mappings_key(allocation.address, size);
        prof_own_work_begin();
        prof_accounting_charge(&allocation);
        prof_own_work_end();
    }
    errno = saved_errno;
    return memory;
}

PROF_SELDOM static void release_block(void *block)
{
    int saved_errno = errno;
    prof_accounting_release_block((uintptr_t)block);
    errno = saved_errno;
}

/* Before the allocator gets the block back, since it may give it to another thread at once. */
INLINE void releasing(void *block)
{
    if (__builtin_expect(prof_live_may_hold((uintptr_t)block), 0)) {
        release_block(block);
    }
}

/* A sample at the new block's address was freed in some way that no hook saw. */
PROF_SELDOM static void *allocated_again(void *block, size_t size, uintptr_t caller)
{
    release_block(block);
    return prof_poisson_spend(size) ? sample(block, size, BLOCK, caller) : block;
}

INLINE void *allocated(void *block, size_t size, uintptr_t caller)
{
    if (__builtin_expect(block == NULL, 0)) {
        return NULL;
    }
    if (__builtin_expect(prof_live_may_hold((uintptr_t)block), 0)) {
        return allocated_again(block, size, caller);
    }
    return __builtin_expect(prof_poisson_spend(size), 0) ? sample(block, size, BLOCK, caller)
                                                         : block;
}

/* A block that cannot be resized stays, but is followed no further. */
INLINE void *resize(resize_function *original, void *block, size_t size, size_t more,
                    uintptr_t caller)
{
    releasing(block);
    return allocated(original(block, size, more), size, caller);
}

static size_t whole_pages(size_t length)
{
    return (length + prof_originals.page_size - 1) & -prof_originals.page_size;
}

static bool unmapping(void *address, size_t length)
{
    int saved_errno = errno;
    bool was_sampled = (uintptr_t)address % prof_originals.page_size == 0 &&
                       prof_mappings_release((uintptr_t)address, whole_pages(length));

    errno = saved_errno;
    return was_sampled;
}

INLINE void *mapped(void *address, size_t length, origin from, uintptr_t caller)
{
    length = whole_pages(length);
    return prof_poisson_spend(length) ? sample(address, length, from, caller) : address;
}

INLINE void *map(map_function *original, void *wanted, size_t length, int protection, int flags,
                 int file, off_t offset, uintptr_t caller)
{
    void *address = original(wanted, length, protection, flags, file, offset);
    if (address == MAP_FAILED) {
        return address;
    }
    /* What was here has been replaced, or was unmapped in some way that no hook saw. */
    unmapping(address, length);
    bool is_heap = (flags & MAP_ANONYMOUS) != 0 && (flags & (MAP_STACK | MAP_GROWSDOWN)) == 0 &&
                   protection != PROT_NONE;
    return is_heap ? mapped(address, length, MAPPING, caller) : address;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are definitions, not expressions. */
#define DEFINE_SIZE_FIRST(name)                                                                    \
    HOOK void *prof_hook_##name(size_t size, size_t second, size_t third)                          \
    {                                                                                              \
        return allocated(ORIGINAL(allocate_function, name)(size, second, third), size, CALLER);    \
    }

#define DEFINE_SIZE_SECOND(name)                                                                   \
    HOOK void *prof_hook_##name(size_t alignment, size_t size)                                     \
    {                                                                                              \
        return allocated(ORIGINAL(allocate_function, name)(alignment, size, 0), size, CALLER);     \
    }

#define DEFINE_RELEASE(name)                                                                       \
    HOOK void prof_hook_##name(void *block, size_t second, size_t third)                           \
    {                                                                                              \
        release(block, second, third, ORIGINAL(release_function, name));                           \
    }

#define DEFINE_REALLOC(name)                                                                       \
    HOOK void *prof_hook_##name(void *block, size_t size, size_t third)                            \
    {                                                                                              \
        return resize(ORIGINAL(resize_function, name), block, size, third, CALLER);                \
    }

#define DEFINE_MMAP(name)                                                                          \
    HOOK void *prof_hook_##name(void *wanted, size_t length, int protection, int flags, int file,  \
                                off_t offset)                                                      \
    {                                                                                              \
        return map(ORIGINAL(map_function, name), wanted, length, protection, flags, file, offset,  \
                   CALLER);                                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each of these kinds has one function, which is written out below. */
#define DEFINE_CALLOC(name)
#define DEFINE_REALLOCARRAY(name)
#define DEFINE_POSIX_MEMALIGN(name)
#define DEFINE_MREMAP(name)
#define DEFINE_MUNMAP(name)

PROF_SELDOM static void release_sampled(void *block, size_t second, size_t third,
                                        release_function *original)
{
    release_block(block);
    original(block, second, third);
}

INLINE void release(void *block, size_t second, size_t third, release_function *original)
{
    if (__builtin_expect(prof_live_may_hold((uintptr_t)block), 0)) {
        release_sampled(block, second, third, original);
    } else {
        original(block, second, third);
    }
}

#define DEFINE(kind, name) DEFINE_##kind(name)
PROF_STANDARD_FUNCTIONS(DEFINE)
PROF_EXTRA_FUNCTIONS(DEFINE)

HOOK void *prof_hook_calloc(size_t count, size_t size)
{
    return allocated(ORIGINAL(allocate_function, calloc)(count, size, 0), count * size, CALLER);
}

/* The original would call realloc, and so be counted twice. */
HOOK void *prof_hook_reallocarray(void *block, size_t count, size_t size)
{
    size_t total;

    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return resize(ORIGINAL(resize_function, realloc), block, total, 0, CALLER);
}

HOOK int prof_hook_posix_memalign(void **block, size_t alignment, size_t size)
{
    int failure = ORIGINAL(align_function, posix_memalign)(block, alignment, size);

    if (failure == 0) {
        allocated(*block, size, CALLER);
    }
    return failure;
}

/* As with realloc, the whole of the result is new. */
HOOK void *prof_hook_mremap(void *old, size_t old_length, size_t length, int flags, void *wanted)
{
    /* One that has to stay in place often fails, and must then remain in the table. */
    bool may_move = (flags & MREMAP_MAYMOVE) != 0;
    bool was_sampled = may_move && unmapping(old, old_length);
    void *address = ORIGINAL(remap_function, mremap)(old, old_length, length, flags, wanted);

    if (address == MAP_FAILED) {
        return address;
    }
    if (may_move) {
        unmapping(address, length);
    } else {
        was_sampled = unmapping(address, length > old_length ? length : old_length);
    }
    return mapped(address, length, was_sampled ? MAPPING : MAPPING_OR_FILE, CALLER);
}

HOOK int prof_hook_munmap(void *address, size_t length)
{
    unmapping(address, length);
    return ORIGINAL(unmap_function, munmap)(address, length);
}

#define NAME(kind, name) #name,
#define ADDRESS(kind, name) (void (*)(void)) prof_hook_##name,

prof_hook_originals prof_originals = {
    .hooks = {PROF_HOOKED_FUNCTIONS(ADDRESS)},
};

const char *prof_hook_name(size_t index)
{
    static const char *const names[] = {PROF_HOOKED_FUNCTIONS(NAME)};
    return names[index];
}

uintptr_t prof_hook_address(size_t index)
{
    return (uintptr_t)prof_originals.hooks[index];
}
