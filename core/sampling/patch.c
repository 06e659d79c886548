#include "sampling/patch.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/loader.h"
#include "base/seccomp.h"
#include "profiler.h"
#include "sampling/libraries.h"
#include "unwind/stack.h"

/* Bounds the pause. It is far more than any server module has; the GOT is covered regardless. */
#define MOST_SEARCHED ((uintptr_t)4 << 20)

/* It reads variables of other code, and the gaps that a sanitizer puts between them. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))

typedef struct {
    const prof_image *library;
    const prof_patch *patch;
    uintptr_t lowest; /* of the addresses to replace */
    uintptr_t span;
    uintptr_t page_size;
    uintptr_t relro_start; /* the pages that the loader has made read-only */
    uintptr_t relro_end;
    uintptr_t open_page; /* the one that we have made writable, or 0 */
    bool failed;
} patcher;

/* The kernel adds zero to the word, atomically, and says so if it cannot. */
static bool is_writable(uintptr_t address, bool if_unknown)
{
    uint32_t nobody_waits = 0;

    if (syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0L, 0L, address,
                (long)FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0) {
        return true;
    }
    return errno != EFAULT && if_unknown;
}

static void close_page(patcher *with)
{
    if (with->open_page != 0) {
        mprotect((void *)with->open_page, with->page_size, PROT_READ);
        with->open_page = 0;
    }
}

/* Outside RELRO, a page that is read-only was made so by its owner, and stays so. */
static bool make_writable(patcher *with, uintptr_t slot)
{
    uintptr_t page = slot & -with->page_size;
    bool is_relro = page >= with->relro_start && page < with->relro_end;

    if (page == with->open_page || is_writable(slot, !is_relro)) {
        return true;
    }
    if (!is_relro) {
        return false;
    }
    close_page(with);
    if (mprotect((void *)page, with->page_size, PROT_READ | PROT_WRITE) != 0) {
        with->failed = true;
        return false;
    }
    with->open_page = page;
    return true;
}

static UNCHECKED void replace(patcher *with, uintptr_t slot, uintptr_t value)
{
    const prof_patch *patch = with->patch;

    for (size_t i = 0; i < patch->swap_count; i++) {
        if (patch->swaps[i].from == value) {
            if (slot - (uintptr_t)patch->spared >= patch->spared_size &&
                make_writable(with, slot)) {
                atomic_compare_exchange_strong((_Atomic uintptr_t *)slot, &value,
                                               patch->swaps[i].to);
            }
            return;
        }
    }
}

static UNCHECKED void patch_words(patcher *with, uintptr_t start, uintptr_t end)
{
    const uintptr_t lowest = with->lowest;
    const uintptr_t span = with->span;

    for (uintptr_t slot = start; slot + sizeof(slot) <= end; slot += sizeof(slot)) {
        uintptr_t value = *(const volatile uintptr_t *)slot;
        if (value - lowest <= span) {
            replace(with, slot, value);
        }
    }
}

static void patch_slot(void *context, uintptr_t slot)
{
    patcher *with = context;
    const Elf64_Phdr *segment = prof_library_segment(with->library, slot);

    if (segment != NULL && (segment->p_flags & PF_W) != 0 && slot % sizeof(slot) == 0) {
        patch_words(with, slot, slot + sizeof(slot));
    }
}

/* Finds pointers that code has stored. A page that nobody has touched holds none. */
static void patch_variables(patcher *with, uintptr_t start, uintptr_t end)
{
    unsigned char is_resident[MOST_SEARCHED / PROF_PAGE_SIZE];
    uintptr_t page = start & -with->page_size;

    end = end - page < MOST_SEARCHED ? end : page + MOST_SEARCHED;
    if (prof_seccomp_try(SYS_mincore) != PROF_SECCOMP_RETURNS ||
        mincore((void *)page, end - page, is_resident) != 0) {
        memset(is_resident, 1, sizeof(is_resident));
    }
    for (size_t i = 0; page < end; i++, page += with->page_size) {
        uintptr_t next = page + with->page_size;
        if ((is_resident[i] & 1) != 0 && prof_is_readable(page, 1)) {
            patch_words(with, page > start ? page : start & -sizeof(start),
                        next < end ? next : end);
        }
    }
}

static patcher prepare(const prof_image *library, const prof_patch *patch)
{
    const Elf64_Phdr *relro = prof_image_header(library, PT_GNU_RELRO);
    patcher with = {.library = library, .patch = patch, .lowest = UINTPTR_MAX};
    uintptr_t highest = 0;

    with.page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < patch->swap_count; i++) {
        uintptr_t from = patch->swaps[i].from;
        with.lowest = from < with.lowest ? from : with.lowest;
        highest = from > highest ? from : highest;
    }
    with.span = highest - with.lowest;
    if (relro != NULL) {
        with.relro_start = (library->bias + relro->p_vaddr) & -with.page_size;
        with.relro_end = (library->bias + relro->p_vaddr + relro->p_memsz) & -with.page_size;
    }
    return with;
}

bool prof_patch_library(const prof_image *library, const prof_patch *patch)
{
    patcher with = prepare(library, patch);

    prof_library_each_slot(library, NULL, patch_slot, &with);
    close_page(&with);
    for (size_t i = 0; i < library->header_count; i++) {
        const Elf64_Phdr *segment = &library->headers[i];
        uintptr_t start = library->bias + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;

        start = start >= with.relro_start && start < with.relro_end ? with.relro_end : start;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) != 0 && start < end) {
            patch_variables(&with, start, end);
        }
    }
    close_page(&with);
    return !with.failed;
}

typedef struct {
    patcher with;
    prof_call_hook *call;
    bool on;
    bool in_libraries;
} hooking;

static void hook_slot(void *context, uintptr_t slot)
{
    hooking *job = context;
    prof_call_hook *call = job->call;
    uintptr_t value = *(const uintptr_t *)slot;

    if ((value == call->hook) == job->on || !make_writable(&job->with, slot)) {
        return;
    }
    /* A call that is not bound yet leads into the program's own stub. */
    if (job->on && prof_library_segment(job->with.library, value) == NULL) {
        call->original = value;
    }
    atomic_store((_Atomic uintptr_t *)slot, job->on ? call->hook : call->original);
    call->is_on = job->on;
}

/* The first object is the program. */
static int hook_in_object(struct dl_phdr_info *info, size_t size, void *data)
{
    hooking *job = data;
    prof_image object = prof_image_of(info);

    (void)size;
    job->with = prepare(&object, &(prof_patch){0});
    prof_library_each_slot(&object, job->call->name, hook_slot, job);
    close_page(&job->with);
    return !job->in_libraries;
}

void prof_hook_call(prof_call_hook *call, bool on)
{
    if (on && call->original == 0) {
        call->original = (uintptr_t)dlsym(RTLD_DEFAULT, call->name);
    }
    if (on != call->is_on && call->original != 0) {
        prof_loader_each(hook_in_object, &(hooking){.call = call, .on = on});
    }
}

void prof_hook_call_everywhere(prof_call_hook *call)
{
    prof_loader_each(hook_in_object, &(hooking){.call = call, .on = true, .in_libraries = true});
}

bool prof_patch_symbol(const prof_image *library, const Elf64_Sym *symbol, uintptr_t address)
{
    uintptr_t slot = (uintptr_t)&symbol->st_value;
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)(slot & -page_size);
    const Elf64_Phdr *segment = prof_library_segment(library, slot);

    if (segment == NULL || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) {
        return false;
    }
    /* Where code shares the segment, it must stay executable throughout. */
    int protection = PROT_READ | ((segment->p_flags & PF_X) != 0 ? PROT_EXEC : 0);
    bool is_protected = !is_writable(slot, false);
    if (is_protected && mprotect(page, page_size, protection | PROT_WRITE) != 0) {
        return false;
    }
    atomic_store((_Atomic uintptr_t *)slot, address - library->bias);
    if (is_protected && (segment->p_flags & PF_W) == 0) {
        mprotect(page, page_size, protection);
    }
    return true;
}
