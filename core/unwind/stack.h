/* The part of a stack that a walk may read. Signal-safe, except for prof_stack_init. */
#ifndef PROF_UNWIND_STACK_H
#define PROF_UNWIND_STACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The smallest page of any supported machine. */
#define PROF_PAGE_SIZE ((uintptr_t)4096)

typedef struct {
    uintptr_t address; /* of bytes[0] in the thread; the same as `bytes` unless this is a copy */
    const uint8_t *bytes;
    size_t size;
} prof_stack;

void prof_stack_init(void);

/* Returns the calling thread's stack from the red zone of `sp` up. Empty if `sp` is elsewhere. */
prof_stack prof_stack_above(uintptr_t sp);

/* The same for another stack that it runs on, such as a fiber's, whose `top` need not be right. */
prof_stack prof_stack_between(uintptr_t sp, uintptr_t top);

/* Tells whether `size` bytes at `address` can be read, at one system call a page. Keeps errno. */
bool prof_is_readable(uintptr_t address, size_t size);

/*
 * Copies this process's memory up to the first page that cannot be read, and returns the size. It
 * cannot fault, whatever other threads unmap, but a seccomp filter may forbid it. Keeps errno.
 */
size_t prof_copy_memory(uintptr_t address, void *out, size_t size);

/* Copies memory that is known to be readable, unseen by sanitizers. */
void prof_copy_unchecked(uintptr_t address, void *out, size_t size);

/* Copies memory if prof_is_readable, without that call. It faults if another thread unmaps it. */
bool prof_copy_if_readable(uintptr_t address, void *out, size_t size);

/* Tells whether prof_copy_memory works, and no filter could kill its caller. Keeps errno. */
bool prof_copy_is_harmless(void);

/* Reads a word of the stack, if it is in range. Sanitizers would object to reading other frames. */
__attribute__((no_sanitize("address", "thread"))) static inline bool
prof_stack_read(const prof_stack *stack, uintptr_t address, uint64_t *word)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    uintptr_t offset = address - stack->address;

    if (offset >= stack->size || stack->size - offset < sizeof(*word)) {
        return false;
    }
    *word = *(const any_word *)(stack->bytes + offset);
    return true;
}

#endif
