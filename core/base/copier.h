/*
 * Copies this process's own memory through a pipe. Memory that is unmapped meanwhile, or whose file
 * was truncated, then fails a system call where a plain read would fault. Not signal-safe.
 */
#ifndef PROF_BASE_COPIER_H
#define PROF_BASE_COPIER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int pipe[2];
} prof_copier;

/* False without two free descriptors, or if a seccomp filter forbids pipes. */
bool prof_copier_open(prof_copier *copier);

/* Copies `size` bytes from `address` to `out`. False unless all of them can be read. */
bool prof_copier_read(const prof_copier *copier, uintptr_t address, void *out, size_t size);

void prof_copier_close(const prof_copier *copier);

#endif
