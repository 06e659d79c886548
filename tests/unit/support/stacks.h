/* For the unwinder's tests: a registrar that remembers, a fast sampler, and libgcc's opinion. */
#ifndef TESTS_SUPPORT_STACKS_H
#define TESTS_SUPPORT_STACKS_H

#include "unwind/unwind.h"

/* A real call, in a frame of its own, that no tail call replaces. */
#define NOT_INLINED __attribute__((noinline))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

typedef struct {
    size_t depth;
    prof_frame frames[PROF_MAX_DEPTH];
} test_stack;

typedef struct {
    prof_object_identity identity;
    char path[PROF_MAX_OBJECT_PATH];
} test_object;

/* Gives a new id at each call, and spoils errno. */
uint32_t stacks_register(const prof_object_identity *identity, const char *path);
const test_object *stacks_object_of(prof_frame frame);

/* A cmocka setup function: prof_unwind_init with stacks_register. */
int stacks_setup(void **state);

bool stacks_is_complete(const test_stack *stack);
bool stacks_frame_is_in(prof_frame frame, void (*function)(void));
void stacks_print(const test_stack *stack);

/* Whether libgcc's walk from here ends in the same frames, from `first` on. */
bool stacks_agree_with_libgcc(const test_stack *stack, size_t first);
bool stacks_libgcc_stops_at(prof_frame frame);

/* Repeats `work` until a timer signal has passed this thread's stack to `check` `count` times. */
void stacks_sample(void (*work)(void), void (*check)(const test_stack *), unsigned count);

#endif
