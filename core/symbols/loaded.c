#include "symbols/loaded.h"

#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/loader.h"
#include "base/memory.h"
#include "base/seccomp.h"
#include "symbols/identity.h"

#define PIECE_SIZE 4096 /* the least that a pipe holds */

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

bool prof_loaded_copy(const prof_elf *elf, uintptr_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t piece = size - done < PIECE_SIZE ? size - done : PIECE_SIZE;
        /* Not write(): a sanitizer's would object to the padding between an object's variables. */
        long count = syscall(SYS_write, elf->channel[1], address + done, piece);

        if (count <= 0 || read(elf->channel[0], (char *)out + done, (size_t)count) != count) {
            return false;
        }
        done += (size_t)count;
    }
    return true;
}

static bool adopt(prof_elf *elf, const struct dl_phdr_info *info)
{
    prof_free(elf->segments);
    elf->bias = info->dlpi_addr;
    elf->unloads = info->dlpi_subs;
    elf->segment_count = info->dlpi_phnum;
    elf->segments = prof_elf_alloc(elf, elf->segment_count, sizeof(Elf64_Phdr));
    return elf->segments != NULL && prof_loaded_copy(elf, (uintptr_t)info->dlpi_phdr, elf->segments,
                                                     elf->segment_count * sizeof(Elf64_Phdr));
}

bool prof_loaded_open(prof_elf *elf, const prof_object_identity *identity, bool *out_of_memory)
{
    *elf = (prof_elf){.kind = PROF_ELF_LOADED};
    elf->out_of_memory = out_of_memory;
    if (prof_seccomp_try(SYS_pipe2) != PROF_SECCOMP_RETURNS ||
        pipe2(elf->channel, O_CLOEXEC | O_NONBLOCK) != 0) {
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
