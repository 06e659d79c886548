/*
 * The hooks, which run in place of the allocator's functions and of mmap. A hook calls the
 * original, keeps its errno, and neither allocates, locks nor logs. Code may keep a hook's address,
 * so hooks work for ever, whether or not they are installed.
 */
#ifndef PROF_ENGINES_HEAP_BUILTIN_HOOKS_H
#define PROF_ENGINES_HEAP_BUILTIN_HOOKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* X(kind, name): the C library's functions, which an allocator may or may not replace. */
#define PROF_STANDARD_FUNCTIONS(X)                                                                 \
    X(SIZE_FIRST, malloc)                                                                          \
    X(RELEASE, free)                                                                               \
    X(CALLOC, calloc)                                                                              \
    X(REALLOC, realloc)                                                                            \
    X(REALLOCARRAY, reallocarray)                                                                  \
    X(POSIX_MEMALIGN, posix_memalign)                                                              \
    X(SIZE_SECOND, aligned_alloc)                                                                  \
    X(SIZE_SECOND, memalign)                                                                       \
    X(SIZE_FIRST, valloc)                                                                          \
    X(SIZE_FIRST, pvalloc)                                                                         \
    X(MMAP, mmap)                                                                                  \
    X(MMAP, mmap64)                                                                                \
    X(MREMAP, mremap)                                                                              \
    X(MUNMAP, munmap)

/* These are hooked only if the allocator defines them: other definitions call malloc and free. */
#define PROF_EXTRA_FUNCTIONS(X)                                                                    \
    X(RELEASE, free_sized)                                                                         \
    X(RELEASE, free_aligned_sized)                                                                 \
    X(RELEASE, dallocx)                                                                            \
    X(RELEASE, sdallocx)                                                                           \
    X(SIZE_FIRST, mallocx)                                                                         \
    X(REALLOC, rallocx)                                                                            \
    PROF_CXX_OPERATORS(X, _Znwm, _ZdlPv)                                                           \
    PROF_CXX_OPERATORS(X, _Znam, _ZdaPv)

#define PROF_CXX_OPERATORS(X, new, delete)                                                         \
    X(SIZE_FIRST, new)                                                                             \
    X(SIZE_FIRST, new##RKSt9nothrow_t)                                                             \
    X(SIZE_FIRST, new##St11align_val_t)                                                            \
    X(SIZE_FIRST, new##St11align_val_tRKSt9nothrow_t)                                              \
    X(RELEASE, delete)                                                                             \
    X(RELEASE, delete##m)                                                                          \
    X(RELEASE, delete##RKSt9nothrow_t)                                                             \
    X(RELEASE, delete##St11align_val_t)                                                            \
    X(RELEASE, delete##mSt11align_val_t)                                                           \
    X(RELEASE, delete##St11align_val_tRKSt9nothrow_t)

/* These are hooked only in LuaJIT: see lua.h. */
#define PROF_LUA_FUNCTIONS(X) X(LUA, luaL_newstate) X(LUA, lua_resume) X(LUA, lua_pcall)

#define PROF_HOOKED_FUNCTIONS(X)                                                                   \
    PROF_STANDARD_FUNCTIONS(X) PROF_EXTRA_FUNCTIONS(X) PROF_LUA_FUNCTIONS(X)

#define PROF_HOOK_INDEX(kind, name) PROF_HOOK_##name,
enum {
    PROF_HOOKED_FUNCTIONS(PROF_HOOK_INDEX) PROF_HOOKS
};
#define PROF_FIRST_EXTRA_HOOK PROF_HOOK_free_sized
#define PROF_FIRST_LUA_HOOK PROF_HOOK_luaL_newstate

/* Filled once, before any hook is installed. Patching spares these addresses and no others. */
typedef struct {
    uintptr_t functions[PROF_HOOKS]; /* 0 for those that are not hooked */
    size_t sizes[PROF_HOOKS];        /* of their code */
    void (*hooks[PROF_HOOKS])(void);
    uintptr_t allocator_start; /* its code, unless it is part of the C library */
    size_t allocator_size;
    size_t page_size;
} prof_hook_originals;

extern prof_hook_originals prof_originals;

const char *prof_hook_name(size_t index);
uintptr_t prof_hook_address(size_t index);

#endif
