#include "engines/heap/builtin/install.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "base/loader.h"
#include "engines/heap/builtin/hooks.h"
#include "engines/heap/builtin/live.h"
#include "engines/heap/builtin/lua.h"
#include "sampling/libraries.h"
#include "sampling/patch.h"

/* Where the loader finds each original. These libraries are never unloaded. */
static struct {
    prof_image library;
    const Elf64_Sym *symbol;
} definitions[PROF_HOOKS];

static bool program_has_allocator;

typedef struct {
    prof_patch patch;
    bool failed;
} patching;

static bool is_allocator(const prof_image *library)
{
    return library->headers == definitions[PROF_HOOK_malloc].library.headers;
}

static void define(size_t index, const prof_image *library)
{
    const char *name = prof_hook_name(index);
    const Elf64_Sym *symbol = prof_library_function(library, name);

    if (symbol != NULL) {
        definitions[index].library = *library;
        definitions[index].symbol = symbol;
        prof_originals.functions[index] = library->bias + symbol->st_value;
        prof_originals.sizes[index] = symbol->st_size;
    }
}

/*
 * Searches as the loader does, and no further than the C library. dlsym would not do: in a program
 * with a fixed address it can answer with a stub that jumps through a slot that we patch.
 */
static int search_library(struct dl_phdr_info *info, size_t size, void *searched)
{
    prof_image library = prof_image_of(info);
    bool is_libc = prof_library_function(&library, "__libc_start_main") != NULL;

    (void)size;
    for (size_t i = 0; i < PROF_FIRST_LUA_HOOK; i++) {
        if (definitions[i].symbol == NULL &&
            (i < PROF_FIRST_EXTRA_HOOK || is_allocator(&library))) {
            define(i, &library);
        }
    }
    if (is_allocator(&library) && !is_libc) {
        prof_object_identity identity;
        prof_image_identify(&library, &identity);
        prof_originals.allocator_start = library.bias + identity.text_start;
        prof_originals.allocator_size = identity.text_end - identity.text_start;
    }
    program_has_allocator |= ++*(size_t *)searched == 1 && is_allocator(&library);
    return is_libc;
}

static void find_originals(void)
{
    size_t searched = 0;

    prof_originals.page_size = (size_t)sysconf(_SC_PAGESIZE);
    prof_loader_each(search_library, &searched);
    for (size_t i = 0; i < PROF_HOOKS; i++) {
        const Elf64_Sym *symbol = definitions[i].symbol;
        if (symbol != NULL && ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) {
            prof_originals.functions[i] = (uintptr_t)dlsym(RTLD_DEFAULT, prof_hook_name(i));
        }
    }
}

bool prof_hooks_are_possible(prof_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const uintptr_t *found = prof_originals.functions;

    pthread_once(&once, find_originals);
    if (!program_has_allocator && found[PROF_HOOK_malloc] != 0 && found[PROF_HOOK_free] != 0 &&
        found[PROF_HOOK_realloc] != 0) {
        return true;
    }
    prof_fail(
        error, PROF_NOT_POSSIBLE,
        "engine builtin cannot see this server's allocations: its malloc is linked statically");
    return prof_hint(error, "Link the server with the allocator's shared library, or use that "
                            "allocator's own profiler: engine=jemalloc or engine=tcmalloc.");
}

static void patch_library(void *context, const prof_image *library)
{
    patching *all = context;

    all->failed |= !prof_patch_library(library, &all->patch);
}

/* Symbols first: whatever the loader binds from then on is right already. */
static prof_install_result redirect(bool to_hooks)
{
    prof_swap swaps[PROF_HOOKS];
    patching all = {.patch = {swaps, 0, &prof_originals, sizeof(prof_originals)}};
    bool loader_follows = true;

    for (size_t i = 0; i < PROF_HOOKS; i++) {
        uintptr_t original = prof_originals.functions[i];
        uintptr_t hook = prof_hook_address(i);
        if (original != 0) {
            prof_swap swap = to_hooks ? (prof_swap){original, hook} : (prof_swap){hook, original};
            swaps[all.patch.swap_count++] = swap;
            loader_follows &=
                prof_patch_symbol(&definitions[i].library, definitions[i].symbol, swap.to);
        }
    }
    if (!prof_libraries_each(patch_library, &all) || all.failed) {
        return PROF_INSTALL_FAILED;
    }
    return loader_follows ? PROF_INSTALLED : PROF_INSTALLED_FOR_NOW;
}

/* A LuaJIT that is part of the program is called directly, so no hook would run. */
static int search_luajit(struct dl_phdr_info *info, size_t size, void *found)
{
    prof_image library = prof_image_of(info);
    bool is_luajit = prof_library_function(&library, "luaJIT_setmode") != NULL;

    (void)size;
    if (is_luajit && info->dlpi_name[0] != '\0') {
        *(prof_image *)found = library;
    }
    return is_luajit;
}

static void find_lua_originals(void)
{
    prof_image library = {0};

    prof_loader_each(search_luajit, &library);
    /* The lookup keeps the library loaded for as long as this module is. */
    if (library.headers != NULL &&
        prof_library_segment(&library, (uintptr_t)dlsym(RTLD_DEFAULT, "luaJIT_setmode")) != NULL &&
        prof_lua_prepare(&library)) {
        for (size_t i = PROF_FIRST_LUA_HOOK; i < PROF_HOOKS; i++) {
            define(i, &library);
        }
    }
}

prof_install_result prof_hooks_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_lua_originals);
    return prof_live_open() ? redirect(true) : PROF_INSTALL_FAILED;
}

void prof_hooks_remove(void)
{
    redirect(false);
}
