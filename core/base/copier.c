#include "base/copier.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/seccomp.h"

#define PIECE_SIZE 4096 /* the least that a pipe holds */

bool prof_copier_open(prof_copier *copier)
{
    return prof_seccomp_try(SYS_pipe2) == PROF_SECCOMP_RETURNS &&
           pipe2(copier->pipe, O_CLOEXEC | O_NONBLOCK) == 0;
}

bool prof_copier_read(const prof_copier *copier, uintptr_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t piece = size - done < PIECE_SIZE ? size - done : PIECE_SIZE;
        /* Not write(): a sanitizer's would object to the padding between an object's variables. */
        long count = syscall(SYS_write, copier->pipe[1], address + done, piece);

        if (count <= 0 || read(copier->pipe[0], (char *)out + done, (size_t)count) != count) {
            return false;
        }
        done += (size_t)count;
    }
    return true;
}

void prof_copier_close(const prof_copier *copier)
{
    close(copier->pipe[0]);
    close(copier->pipe[1]);
}
