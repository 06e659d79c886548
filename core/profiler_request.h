/*
 * How an adapter describes a request to the core: whose work it is, the values of the operator's
 * labels, and its state while in flight. The calls of a request's life are in profiler.h.
 */
#ifndef PROFILER_REQUEST_H
#define PROFILER_REQUEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whose work a thread does */

typedef uint64_t prof_label; /* a server and a location; 0 is neither */

typedef struct {
    prof_label label;
    uint64_t connection; /* nonzero while the label is pending: see prof_label_set_pending */
    const void *request; /* the request's id, or NULL: see prof_request_info */
    uint64_t serial;     /* see prof_request_serial; the core sets it if there are tags */
} prof_work;

#define PROF_MAX_HELD 96

/* Whose stack was sampled, which decides how safely its pointers can be followed. */
typedef enum {
    PROF_HELD_BY_LOOP,         /* the event loop, which is the caller */
    PROF_HELD_BY_BLOCKED_LOOP, /* the event loop, which may wake while the caller reads */
    PROF_HELD_BY_THREAD,       /* the caller, which runs beside the event loop */
} prof_holder;

/* The pointers that a sampled stack holds in its frames' callee-saved registers. */
typedef struct {
    size_t count;
    uintptr_t pointers[PROF_MAX_HELD]; /* innermost frame first; any of them may be stale */
    prof_holder holder;

    /* The registers of a system call's result and second argument, in case one just returned. */
    intptr_t call_result;
    uintptr_t call_argument;
} prof_held;

/* Copies `size` bytes from an `address` that may be invalid. False if it is. Signal-safe. */
bool prof_held_read(const prof_held *held, const void *address, void *out, size_t size);

/* Whether `address`, which may be anything, holds `word`. It cannot fault. Signal-safe. */
bool prof_memory_holds(uintptr_t address, uint32_t word);

/*
 * Tags: the values that the operator's labels have for one request
 *
 * A sample gets those that can be read without running the server's code. When a request that was
 * sampled ends, they are all evaluated, and its samples move to the result.
 */

#define PROF_MAX_LABELS 4
#define PROF_MAX_LABEL_NAME 23
#define PROF_MAX_TAG_TEXT 128

typedef enum {
    PROF_TAG_WHOLE,
    PROF_TAG_CUT,
    PROF_TAG_UNREAD, /* it is known only when the request ends */
    PROF_TAG_FOLDED, /* the capture had no room for it */
} prof_tag_state;

typedef struct {
    char name[PROF_MAX_LABEL_NAME + 1];
    uint8_t state; /* prof_tag_state */
    uint8_t length;
    char text[PROF_MAX_TAG_TEXT]; /* any bytes */
} prof_tag;

typedef struct {
    size_t count;
    prof_tag items[PROF_MAX_LABELS]; /* in the order of the configuration */
} prof_tags;

/* Adds `length` bytes to the value of `tag`, as far as they fit. Signal-safe. */
void prof_tag_append(prof_tag *tag, const void *bytes, size_t length);

/* Appends `text`, whose address may be invalid. A `length` of SIZE_MAX means up to its NUL. */
void prof_tag_append_held(prof_tag *tag, const prof_held *held, const void *text, size_t length);

/* Tells whether `text`, which may be invalid, is the header `name`. Ignores case; '_' is '-'. */
bool prof_held_is_header(const prof_held *held, const void *text, size_t length, const char *name,
                         size_t name_length);

static inline void prof_tag_set_unread(prof_tag *tag)
{
    tag->state = PROF_TAG_UNREAD;
    tag->length = 0;
}

/* Returns the serial of the request `id`, which tells it from earlier ones at the same address. */
static inline uint64_t prof_request_serial(const void *id, uint64_t start)
{
    /* Its top bits differ from those of any connection's number. */
    return ((uintptr_t)id ^ start * 0x9e3779b97f4a7c15U) >> 2 | UINT64_C(1) << 62;
}

/*
 * Requests in flight, for event=latency
 *
 * The core looks at every request in flight at random intervals, and is told of each end. An
 * adapter only says what state a request is in. The core works out the rest, including the time
 * that a request spends on the CPU, blocked in a call, or ready behind another.
 */

/* A main request, across its redirects and subrequests. Never one that the profiler answers. */
typedef struct {
    /*
     * `work.label` is the request's present location, or the server alone while it has none.
     * `work.request` is its id: a pointer that no other request in flight has, and that the core
     * never follows. Give the same id in find_work and to prof_request_attach.
     */
    prof_work work;
    int64_t started_unix_ns; /* the server's own start time, which must not change */
    /*
     * CLOCK_REALTIME when the server began to work on the request, or 0 if unknown. The core uses
     * it to refine a start time that is rounded, and to measure the wait in the server's queue.
     */
    int64_t entered_unix_ns;
    int socket;       /* the client's, or -1; the core may ask it when data last arrived */
    bool is_upgraded; /* it became a tunnel, such as a WebSocket */
} prof_request_info;

/*
 * Returns CLOCK_REALTIME minus CLOCK_MONOTONIC, for a server that keeps a request's start on the
 * latter. The result stays exactly the same until someone sets the clock. Signal-safe.
 */
int64_t prof_unix_offset_ns(void);

#define PROF_MAX_STEPS 8

/* One frame of a state. It shows as `text`, a space and `detail`, or as the name of `function`. */
typedef struct {
    const char *text;   /* "upstream"; NULL for a `function` */
    const char *detail; /* "127.0.0.1:9000", not terminated; never text of the client's choosing */
    size_t detail_length;
    uintptr_t function; /* a handler that the adapter does not recognise */
} prof_state_step;

/* What a request is doing. Its text is borrowed until the visitor returns. */
typedef struct {
    size_t depth;
    prof_state_step steps[PROF_MAX_STEPS]; /* outermost first: "upstream ...", "first byte" */

    /* A suspended script, whose stack follows the steps: a lua_State. See scripts/runtime.h. */
    uintptr_t script;

    /*
     * Without an event loop: the thread that serves it now, or 0. Then the core adds what that
     * thread does, with its stack, and there need be no step.
     */
    int32_t thread;

    /*
     * In an event loop: the descriptor and the timer that the request waits for. Once either is
     * ready, time in which the loop is held up counts as being ready, and not as this state.
     */
    int awaited_fd;      /* or -1; the core may poll() it, which consumes nothing */
    bool awaits_writing; /* or else reading */
    int64_t due_in_ns;   /* until its timer, or 0 if it has none; negative if it is ready now */
} prof_request_state;

static inline void prof_state_init(prof_request_state *state)
{
    state->depth = 0;
    state->script = 0;
    state->thread = 0;
    state->awaited_fd = -1;
    state->awaits_writing = false;
    state->due_in_ns = 0;
}

/* Appends `step` to `state`, or replaces the innermost step if `state` is full. */
static inline void prof_state_add(prof_request_state *state, prof_state_step step)
{
    state->depth += state->depth < PROF_MAX_STEPS;
    state->steps[state->depth - 1] = step;
}

/* The call that the `thread` of a state is blocked in. */
typedef struct {
    size_t thread_index; /* for prof_thread_peek */
    bool is_lock;

    /* The one descriptor that it polls, or -1. It is certain only if APR or the like calls poll. */
    int polled_fd;
    bool polls_for_writing;

    const uint64_t *frames;
    size_t depth;
    char detail[128]; /* room for the adapter's text for a step */
} prof_blocked_call;

/* Returns the place of `function` in the stack of `call`, from 1 for the innermost, or 0. */
size_t prof_call_find(const prof_blocked_call *call, uintptr_t function);

/*
 * Copies another thread's instance of the module's thread-local `variable`: `size` bytes, in whole
 * words, from the serving thread at `index`. Returns that thread's id; 0 if no thread is at `index`
 * or the bytes changed during the copy; -1 if `index` is past the last thread.
 */
int32_t prof_thread_peek(size_t index, const void *variable, void *out, size_t size);

/* Visits one request. Returns false if the listing should pause after it, to resume later. */
typedef bool prof_request_visitor(void *context, const prof_request_info *request,
                                  const prof_request_state *state);

/* A place in the list of requests, in the adapter's own terms. Both are 0 at the start. */
typedef struct {
    size_t index;   /* of a connection or a thread, say */
    uint64_t inner; /* of a stream within it, say */
} prof_request_cursor;

#endif
