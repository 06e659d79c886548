#include "base/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

static const char *const files[] = {"libcjson.so.1", "libz.so.1", "liblzma.so.5", "libelf.so.1",
                                    "libdw.so.1"};
static struct {
    void *handle;
    struct link_map *map;
} libraries[PROF_COUNT_OF(files)];

struct prof_imports prof_import;

/* Tells whether one of the libraries exports `address`. A slot not yet bound holds no such one. */
static bool is_export(const void *address)
{
    Dl_info place;
    bool is_symbol = dladdr(address, &place) != 0 && place.dli_saddr == address;

    for (size_t i = 0; is_symbol && i < PROF_COUNT_OF(files); i++) {
        if (libraries[i].map->l_addr == (uintptr_t)place.dli_fbase) {
            return true;
        }
    }
    return false;
}

static void *find(const char *name)
{
    void *function = NULL;

    for (size_t i = 0; function == NULL && i < PROF_COUNT_OF(files); i++) {
        function = dlsym(libraries[i].handle, name);
    }
    if (function == NULL) {
        snprintf(prof_import.failure, sizeof(prof_import.failure),
                 "the profiler needs a newer library with %s()", name);
    }
    return function;
}

/* Sets the protection of the pages that the loader made read-only after it had bound them. */
static bool protect_relro(uintptr_t base, int protection)
{
    const Elf64_Ehdr *file = (const Elf64_Ehdr *)base;
    const Elf64_Phdr *header = (const Elf64_Phdr *)(base + file->e_phoff);
    uintptr_t mask = -(uintptr_t)getpagesize();

    for (size_t left = file->e_phnum; left > 0; left--, header++) {
        if (header->p_type == PT_GNU_RELRO) {
            uintptr_t start = header->p_vaddr & mask;
            uintptr_t end = (header->p_vaddr + header->p_memsz) & mask;
            return mprotect((void *)(base + start), end - start, protection) == 0;
        }
    }
    return true;
}

/*
 * A library calls its own functions through the global scope too. This points such calls back at
 * it, as -Bsymbolic-functions would have. RTLD_DEEPBIND would also bypass a preloaded allocator.
 */
static void bind_to_itself(void *handle, const struct link_map *map, int table, int table_size)
{
    uintptr_t values[DT_NUM] = {0};

    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
        values[(uint64_t)entry->d_tag < DT_NUM ? entry->d_tag : DT_NULL] = entry->d_un.d_val;
    }
    if (values[DT_SYMTAB] == 0) {
        return;
    }
    /* glibc has added the base to these addresses, and musl has not. */
    uintptr_t base = values[DT_SYMTAB] < map->l_addr ? map->l_addr : 0;
    const Elf64_Rela *entry = (const Elf64_Rela *)(base + values[table]);

    for (size_t left = values[table_size] / sizeof(*entry); left > 0; left--, entry++) {
        const Elf64_Sym *symbol =
            (Elf64_Sym *)(base + values[DT_SYMTAB]) + ELF64_R_SYM(entry->r_info);
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) {
            continue;
        }
        void **slot = (void **)(map->l_addr + entry->r_offset);
        void *own = dlsym(handle, (const char *)(base + values[DT_STRTAB]) + symbol->st_name);

        if (*slot != own && is_export(own) && !is_export(*slot) &&
            protect_relro(map->l_addr, PROT_READ | PROT_WRITE)) {
            *slot = own;
            protect_relro(map->l_addr, PROT_READ);
        }
    }
}

/* While the module loads, since a worker may have changed its root or lost the right to read. */
__attribute__((constructor)) static void load(void)
{
    for (size_t i = 0; i < PROF_COUNT_OF(files); i++) {
        libraries[i].handle = dlopen(files[i], RTLD_NOW | RTLD_LOCAL);
        if (libraries[i].handle == NULL ||
            dlinfo(libraries[i].handle, RTLD_DI_LINKMAP, &libraries[i].map) != 0) {
            snprintf(prof_import.failure, sizeof(prof_import.failure),
                     "%s; install it for the profiler", dlerror());
            return;
        }
    }
    for (size_t i = 0; i < PROF_COUNT_OF(files); i++) {
        bind_to_itself(libraries[i].handle, libraries[i].map, DT_RELA, DT_RELASZ);
        bind_to_itself(libraries[i].handle, libraries[i].map, DT_JMPREL, DT_PLTRELSZ);
    }
#define FIND(name) *(void **)&prof_import.name = find(#name);
    PROF_IMPORTS(FIND)
    dlerror();
}
