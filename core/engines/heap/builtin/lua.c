/*
 * Only the thread that runs a state touches it. The allocator's hook takes itself out, at its first
 * call after the last capture or during lua_close, which unmaps the arenas only if it finds
 * LuaJIT's own allocator in place. The hook passes the state's own argument on, so it works for
 * ever in the hands of code that has kept it.
 */
#include "engines/heap/builtin/lua.h"

#include <errno.h>

#include "capture/record.h"
#include "engines/heap/builtin/accounting.h"
#include "engines/heap/builtin/hooks.h"
#include "engines/heap/builtin/lua_layout.h"
#include "engines/heap/builtin/poisson.h"
#include "unwind/machine.h"

#define ORIGINAL(name) ((__typeof__(&prof_hook_##name))prof_originals.functions[PROF_HOOK_##name])

#define MAX_HEAPS 1024

/* In an object's header. */
#define TYPE_OFFSET 9
#define TYPE_CDATA 10
#define TYPE_USERDATA 12

/* The heap of one state. Other threads read only the atomic fields. */
typedef struct {
    void *_Atomic arena; /* NULL while the row is free */
    char *global;
    prof_lua_memory *memory;
    prof_lua_phase phase;   /* when it was last seen */
    uint16_t marked;        /* collections that have marked; it wraps */
    _Atomic uint16_t swept; /* and that have also freed their garbage */
    bool has_samples;
    const uint8_t *untyped; /* the block of the last call, if that was sampled */
} lua_heap;

static prof_lua_layout layout;
static _Atomic bool is_sampled;
static lua_heap heaps[MAX_HEAPS];
static _Atomic size_t span;
static PROF_THREAD_LOCAL lua_heap *last_heap;

static prof_lua_allocate prof_hook_lua_allocate;

bool prof_lua_prepare(const prof_image *library)
{
    is_sampled = prof_lua_calibrate(library, &layout);
    return is_sampled;
}

bool prof_lua_is_sampled(void)
{
    return is_sampled;
}

static uint16_t number_of(const lua_heap *heap)
{
    return (uint16_t)(heap - heaps + 1);
}

PROF_SELDOM static lua_heap *search(const void *arena)
{
    for (lua_heap *each = heaps, *end = heaps + span; each < end; each++) {
        if (each->arena == arena) {
            return last_heap = each;
        }
    }
    return NULL;
}

static inline lua_heap *heap_of(const void *arena)
{
    return last_heap != NULL && last_heap->arena == arena ? last_heap : search(arena);
}

static lua_heap *take_row(void *arena)
{
    for (size_t i = 0; i < MAX_HEAPS; i++) {
        void *none = NULL;

        if (atomic_compare_exchange_strong(&heaps[i].arena, &none, arena)) {
            for (size_t seen = span; seen <= i;) {
                atomic_compare_exchange_weak(&span, &seen, i + 1);
                seen = span;
            }
            return &heaps[i];
        }
    }
    return NULL;
}

static void attach(char *global, prof_lua_memory *memory)
{
    lua_heap *heap = memory->allocate == layout.allocate ? take_row(memory->arena) : NULL;

    if (heap == NULL) {
        is_sampled = false;
        return;
    }
    heap->global = global;
    heap->memory = memory;
    heap->phase = memory->phase;
    heap->swept = heap->marked;
    memory->allocate = prof_hook_lua_allocate;
}

static void release_if_in(void *heap, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_live_item removed = *item;

    if (item->heap == number_of(heap) && prof_live_remove(ticket, &removed)) {
        prof_accounting_credit(&removed);
    }
}

static void detach(lua_heap *heap)
{
    bool is_outermost = heap->memory->allocate == prof_hook_lua_allocate;

    if (heap->has_samples) {
        heap->has_samples = false;
        prof_live_each(release_if_in, heap);
    }
    if (is_outermost) {
        heap->memory->allocate = layout.allocate;
    }
    /* Code that has wrapped the hook may put it back later. */
    if (is_outermost || prof_lua_is_closing(heap->phase)) {
        heap->arena = NULL;
    }
}

static void wait_for_two(void *block, prof_live_ticket ticket, const prof_live_item *item)
{
    prof_live_item changed;

    if (item->address == (uintptr_t)block && item->wait != 0) {
        prof_live_set_wait(ticket, 2, &changed);
    }
}

/* Catches up with the collector. Returns NULL if `heap` is no longer sampled. */
PROF_SELDOM static lua_heap *observe(lua_heap *heap)
{
    int saved_errno = errno;
    const uint8_t *block = heap->untyped;
    prof_lua_phase phase = heap->memory->phase;

    /* Garbage with a finalizer survives once. A block that only looks so is counted later. */
    if (block != NULL &&
        (block[TYPE_OFFSET] == TYPE_CDATA || block[TYPE_OFFSET] == TYPE_USERDATA)) {
        prof_live_each_near((uintptr_t)block, wait_for_two, (void *)block);
    }
    heap->untyped = NULL;

    bool has_ended = prof_lua_is_closing(phase) || prof_accounting_is_empty();
    if (!has_ended && phase.white != heap->phase.white) {
        heap->swept = heap->marked++;
    }
    if (!has_ended && !prof_lua_is_sweeping(phase)) {
        heap->swept = heap->marked;
    }
    heap->phase = phase;
    if (has_ended) {
        detach(heap);
    }
    errno = saved_errno;
    return has_ended ? NULL : heap;
}

static inline lua_heap *observe_if_changed(lua_heap *heap)
{
    bool is_same =
        heap == NULL || (memcmp(&heap->phase, &heap->memory->phase, sizeof(heap->phase)) == 0 &&
                         heap->untyped == NULL && !prof_accounting_is_empty());

    return is_same ? heap : observe(heap);
}

/* It doubles for whoever makes one string too many, and halves at the end of a sweep. */
static bool is_string_table(const lua_heap *heap, size_t size)
{
    const prof_lua_strings *strings = (void *)(heap->global + layout.strings);
    size_t old_size = (strings->mask + (size_t)1) * sizeof(void *);

    return strings->count > strings->mask
               ? size == old_size * 2
               : size == old_size / 2 && strings->count <= strings->mask / 4 &&
                     prof_lua_is_sweeping(heap->phase);
}

PROF_SELDOM static void sample(lua_heap *heap, void *block, size_t size, uintptr_t caller)
{
    int saved_errno = errno;
    bool is_shared = is_string_table(heap, size);
    prof_allocation allocation = {
        .address = (uintptr_t)block,
        .size = size,
        .key = (uintptr_t)block,
        .caller = prof_strip_signature(caller),
        .marker = is_shared ? PROF_FRAME_LUA_STRINGS : 0,
        .heap = number_of(heap),
        .birth = heap->marked,
        .wait = !is_shared,
    };

    if (prof_poisson_confirm() && prof_own_work == 0 && prof_live_is_ours()) {
        heap->has_samples = true;
        heap->untyped = size > TYPE_OFFSET ? block : NULL;
        prof_own_work_begin();
        prof_accounting_charge(&allocation);
        prof_own_work_end();
    }
    errno = saved_errno;
}

PROF_SELDOM static void release(void *block)
{
    int saved_errno = errno;

    prof_accounting_release_block((uintptr_t)block);
    errno = saved_errno;
}

static void *prof_hook_lua_allocate(void *arena, void *old, size_t old_size, size_t size)
{
    lua_heap *heap = observe_if_changed(heap_of(arena));

    if (old != NULL && prof_live_may_hold((uintptr_t)old)) {
        release(old);
    }
    if (heap == NULL || size == 0) {
        return layout.allocate(arena, old, old_size, size);
    }
    /* So that the hook of mmap leaves a new arena out. */
    prof_own_work_begin();
    void *block = layout.allocate(arena, old, old_size, size);
    prof_own_work_end();

    if (block != NULL && prof_poisson_spend(size)) {
        sample(heap, block, size, (uintptr_t)__builtin_return_address(0));
    }
    return block;
}

static void meet(void *state)
{
    char *global = prof_lua_global(state);
    prof_lua_memory *memory = (void *)(global + layout.memory);
    lua_heap *heap = memory->arena != NULL ? heap_of(memory->arena) : NULL;

    if (heap != NULL) {
        observe_if_changed(heap);
    } else if (!prof_accounting_is_empty() && !prof_lua_is_closing(memory->phase)) {
        attach(global, memory);
    }
}

void *prof_hook_luaL_newstate(void)
{
    prof_own_work_begin(); /* for the first arena */
    void *state = ORIGINAL(luaL_newstate)();
    prof_own_work_end();

    if (state != NULL) {
        meet(state);
    }
    return state;
}

/* These look again afterwards, since a collection can end without a call to the allocator. */
PROF_TRANSPARENT int prof_hook_lua_resume(void *state, int arguments)
{
    meet(state);
    int status = ORIGINAL(lua_resume)(state, arguments);
    meet(state);
    return status;
}

PROF_TRANSPARENT int prof_hook_lua_pcall(void *state, int arguments, int results, int handler)
{
    meet(state);
    int status = ORIGINAL(lua_pcall)(state, arguments, results, handler);
    meet(state);
    return status;
}

typedef struct {
    prof_capture *capture;
    prof_handle handle;
    int64_t undecided;
} census;

static void count_if_survived(void *context, prof_live_ticket ticket, const prof_live_item *item)
{
    census *all = context;
    prof_live_item counted;

    if (item->capture != all->handle || item->wait == 0) {
        return;
    }
    if ((int16_t)(heaps[item->heap - 1].swept - item->birth) < item->wait) {
        all->undecided += item->value;
    } else if (prof_live_set_wait(ticket, 0, &counted)) {
        prof_record_free(all->capture, counted.sample, -item->count, -item->value);
    }
}

int64_t prof_lua_count_survivors(prof_capture *capture)
{
    census all = {capture, capture->handle, 0};

    if (span > 0) {
        prof_live_each(count_if_survived, &all);
    }
    return all.undecided;
}
