/* Lets another reader of the stack add frames to a walk, and guide it. Signal-safe. */
#ifndef PROF_UNWIND_HOOK_H
#define PROF_UNWIND_HOOK_H

#include "unwind/step.h"

typedef struct {
    prof_frame *frames; /* leaf first, with room for PROF_MAX_DEPTH */
    size_t depth;
} prof_frame_list;

/* Adds `frame`, unless it repeats a marker. False if `list` is full, and so ends in "truncated". */
static inline bool prof_frames_append(prof_frame_list *list, prof_frame frame)
{
    if (list->depth == PROF_MAX_DEPTH) {
        list->frames[PROF_MAX_DEPTH - 1] = PROF_FRAME_TRUNCATED;
        return false;
    }
    if (prof_frame_kind_of(frame) != PROF_MARKER_FRAME || list->depth == 0 ||
        list->frames[list->depth - 1] != frame) {
        list->frames[list->depth++] = frame;
    }
    return true;
}

/*
 * Puts `frame` at `index`, as a callee of the frame that was there. A full `list` loses its
 * outermost frame and ends in "truncated". False if `index` is beyond what it can hold.
 */
static inline bool prof_frames_insert(prof_frame_list *list, size_t index, prof_frame frame)
{
    bool is_full = list->depth == PROF_MAX_DEPTH;
    bool fits = index <= list->depth && index + is_full < PROF_MAX_DEPTH;

    if (fits) {
        list->depth += !is_full;
        memmove(list->frames + index + 1, list->frames + index,
                (list->depth - 1 - index) * sizeof(frame));
        list->frames[index] = frame;
    }
    if (is_full) {
        list->frames[PROF_MAX_DEPTH - 1] = PROF_FRAME_TRUNCATED;
    }
    return fits;
}

typedef struct {
    /* The frame's pc, sp and those callee-saved registers that are known; all, if interrupted. */
    prof_walker *walker;
    bool is_located;  /* in `walker->object`; otherwise this is generated code */
    prof_frame frame; /* what will be written for it: may be replaced, or 0 for nothing */
} prof_native_frame;

struct prof_walk_hook {
    /* Runs before the leaf, and again if the walk starts again. `stack` may be empty. */
    void (*begin)(prof_walk_hook *hook, prof_frame_list *out, const prof_stack *stack);

    /* Runs before `native` is written. Returns true if it has moved the walker on itself. */
    bool (*visit)(prof_walk_hook *hook, prof_native_frame *native);

    void (*finish)(prof_walk_hook *hook);

    /* Returns the top of the stack that holds `sp`, which is not the thread's own, or 0. */
    uintptr_t (*find_stack_top)(prof_walk_hook *hook, uintptr_t sp);
};

#endif
