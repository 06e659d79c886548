/*
 * Valgrind does not grow the main stack for a signal whose handler has SA_ONSTACK, as ours has, and
 * kills the process instead. So this grows it beforehand.
 */
#include <stddef.h>

__attribute__((constructor)) static void grow_stack(void)
{
    volatile char room[512 * 1024];

    for (size_t left = sizeof(room); left > 0; left -= 4096) {
        room[left - 1] = 0;
    }
}
