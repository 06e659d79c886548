#include "symbols/loaded.h"

#include <link.h>
#include <string.h>

#include "base/loader.h"
#include "base/memory.h"
#include "symbols/identity.h"

typedef struct {
    size_t skip;
    struct dl_phdr_info found;
} selection;

/* Runs under the loader's lock, so it neither allocates nor reads the object. */
static int select_object(struct dl_phdr_info *info, size_t size, void *data)
{
    selection *wanted = data;

    if (wanted->skip-- > 0) {
        return 0;
    }
    memcpy(&wanted->found, info, size < sizeof(*info) ? size : sizeof(*info));
    return 1;
}

static bool adopt(prof_elf *elf, const struct dl_phdr_info *info)
{
    prof_free(elf->segments);
    elf->bias = info->dlpi_addr;
    elf->unloads = info->dlpi_subs;
    elf->segment_count = info->dlpi_phnum;
    elf->segments = prof_elf_alloc(elf, elf->segment_count, sizeof(Elf64_Phdr));
    return elf->segments != NULL &&
           prof_copier_read(&elf->copier, (uintptr_t)info->dlpi_phdr, elf->segments,
                            elf->segment_count * sizeof(Elf64_Phdr));
}

bool prof_loaded_open(prof_elf *elf, const prof_object_identity *identity, bool *out_of_memory)
{
    *elf = (prof_elf){.kind = PROF_ELF_LOADED};
    elf->out_of_memory = out_of_memory;
    if (!prof_copier_open(&elf->copier)) {
        return false;
    }
    for (size_t i = 0;; i++) {
        selection next = {.skip = i};

        if (prof_loader_each(select_object, &next) == 0) {
            prof_elf_close(elf);
            return false;
        }
        if (adopt(elf, &next.found) && prof_elf_matches(elf, identity)) {
            return true;
        }
    }
}
