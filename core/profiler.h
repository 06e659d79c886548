/*
 * The profiler's core, as a server adapter sees it. This is its only public header.
 *
 * Lifecycle
 *
 *   master   prof_config_set       for each directive
 *            prof_host_install     once the configuration is read
 *            prof_memory_map       once, before the first fork; it outlives reloads
 *   worker   prof_worker_start     after the fork
 *            prof_worker_sync      event loops only: when woken, and when it asks for it
 *            prof_label_*          as requests come and go
 *            prof_exchange_*       for each request below a mount point
 *            prof_worker_stop      before exit
 *
 * A capture belongs to no process. To start one, the worker that got the request writes its
 * settings into the shared memory and wakes the others; each then arms its own sampler, which
 * writes straight into that memory. To read one, at any time, any worker copies it out and renders
 * it in a short-lived thread. To stop one, any worker moves its deadline to the present. It stays
 * until it is deleted or newer captures need its place.
 *
 * Ownership: the core copies what it is given unless a comment says otherwise, and frees all that
 * it returns. The master never reads the shared memory after mapping it.
 */
#ifndef PROFILER_H
#define PROFILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/attributes.h"

#define PROF_VERSION "0.1.0"

/* Configuration */

typedef struct {
    size_t memory;
    unsigned history;
    int64_t max_duration_ns;
    const char *symbol_path; /* borrowed from the server's configuration, or NULL */
    unsigned continuous;     /* a bit for each event */
} prof_config;

typedef enum {
    PROF_DIRECTIVE_ENABLE, /* these two belong to a location, so the adapter keeps their values */
    PROF_DIRECTIVE_ACCESS,
    PROF_DIRECTIVE_MEMORY,
    PROF_DIRECTIVE_HISTORY,
    PROF_DIRECTIVE_MAX_DURATION,
    PROF_DIRECTIVE_SYMBOL_PATH,
    PROF_DIRECTIVE_CONTINUOUS,
    PROF_DIRECTIVE_END,
} prof_directive;

/* Every directive. Each adapter registers its own from this table. */
extern const struct prof_directive_info {
    const char *name; /* lower-case words joined by underscores */
    const char *help;
    bool is_path; /* the adapter makes it absolute */
    bool is_list; /* the adapter sets each value in turn */
} prof_directives[PROF_DIRECTIVE_END];

/* Returns why a library of the core could not be loaded, or NULL. If so, do not use the core. */
const char *prof_missing_library(void);

void prof_config_init(prof_config *config);

/* Stores a directive's `value`, which it borrows. Returns NULL, or else what would be valid. */
const char *prof_config_set(prof_config *config, prof_directive directive, const char *value);

/* Whose work a thread does */

typedef uint64_t prof_label; /* a server and a location; 0 is neither */

typedef struct {
    prof_label label;
    uint64_t connection; /* nonzero while the label is pending: see prof_label_await */
} prof_work;

#define PROF_MAX_HELD 96

/* The pointers that a sampled stack holds in its frames' callee-saved registers. */
typedef struct {
    size_t count;
    uintptr_t pointers[PROF_MAX_HELD]; /* innermost frame first; any of them may be stale */
    bool is_other_thread;

    /* What these would be if the sample was taken just as a system call returned. */
    intptr_t call_result;
    uintptr_t call_argument; /* the second */
} prof_held;

/* Copies `size` bytes from an `address` that may be invalid. False if it is. Signal-safe. */
bool prof_held_read(const prof_held *held, const void *address, void *out, size_t size);

/* Whether `address`, which may be anything, holds `word`. It cannot fault. Signal-safe. */
bool prof_memory_holds(uintptr_t address, uint32_t word);

/* The server */

typedef enum {
    PROF_LOG_INFO,
    PROF_LOG_NOTICE,
    PROF_LOG_WARNING,
} prof_log_level;

/* Shared memory that the server itself has configured. */
typedef struct {
    const char *name; /* not terminated */
    size_t name_length;
    size_t size;
    size_t used;
} prof_zone;

/* Its strings are borrowed for the life of the process. */
typedef struct {
    const char *software; /* "nginx/1.22.1" */

    /* One thread serves all, and calls prof_worker_sync. If not, the core runs a helper thread. */
    bool has_event_loop;
    /* The main thread serves nothing, and waits for a signal to interrupt its system call. */
    bool main_thread_awaits_signal;
    /* A binary upgrade keeps only the environment variables that the configuration names. */
    bool filters_environment;
    /* The directive without which workers are not dumpable, which closes most of /proc to them. */
    const char *dumpable_directive;

    /* For messages. */
    struct {
        const char *program;
        const char *service;          /* its systemd unit */
        const char *global_context;   /* where the global directives go */
        const char *line_end;         /* what follows a directive's values */
        const char *descriptor_limit; /* the setting that raises it */
        const char *open_access;      /* lines that leave access to the server's own rules */
    } words;

    /* Returns a directive's name in this server. NULL if the names are those of the table. */
    const char *(*directive_name)(prof_directive directive);

    /* Writes a line to the error log. Any thread calls it, but no signal handler. */
    void (*log)(prof_log_level level, const char *line);

    /* For an event loop: the function that waits for events, and else 0. */
    uintptr_t event_function;

    /*
     * For an event loop: finds whose work a sample of the main thread is. It must be signal-safe.
     * Returns whether the stack holds any connection or request.
     */
    bool (*find_work)(const prof_held *held, prof_work *work);

    /* Calls prof_name_function for the server's tables. Called before the first profile. */
    void (*name_functions)(void);

    /* Describes a zone without waiting for its lock; false beyond the last. May be NULL. */
    bool (*zone_at)(size_t index, prof_zone *zone);
} prof_host;

/* Tells the core about the server, for this process and those that it forks. */
void prof_host_install(const prof_host *host);

/* The shared memory */

/* Holds no pointer into the module, so a server may keep it while the module is reloaded. */
typedef struct {
    uint32_t layout;
    int wake_fd;
    void *base;
    size_t size;
    int64_t mapped_unix_ns;
} prof_memory;

/* Maps the memory, unless `memory` (zeroed at first) has it. A failure is logged, and not fatal. */
void prof_memory_map(prof_memory *memory, const prof_config *config);

/* Workers */

/* Makes this process a worker. Call it from the main thread, before that creates others. */
void prof_worker_start(const prof_memory *memory, const prof_config *config);

/* Call before dropping privileges, if the main thread will serve: opens what shows its waits. */
void prof_worker_prepare(void);

/* Takes up a new configuration in a process that reloads without forking. */
void prof_worker_reconfigure(const prof_config *config);

/*
 * Starts and stops this worker's samplers to match the shared memory. Call it at start and whenever
 * `wake_fd` signals: watch that edge-triggered and never read it, since all workers share it.
 * Returns the milliseconds after which to call it again, or -1 for "only when woken".
 */
int prof_worker_sync(void);

/* Delivers what this worker still holds. For httpd it is signal-safe and waits a bounded time. */
void prof_worker_stop(void);

/*
 * The same in a signal handler. False if the signal came while this thread held the allocator's
 * lock, which glibc takes only because of our helper thread. Any cleanup would then hang: _exit.
 */
bool prof_worker_stop_interrupted(void);

/* Tells the core that the calling thread serves requests. Cheap after the first call. */
void prof_thread_enter(void);

/* Names for functions that have no symbol */

/*
 * Says what the function at `address` is to the server. A NULL `module` stands for the name of the
 * file that holds it. The first word on an address counts, and repeating it costs next to nothing.
 * Signal-safe.
 */
void prof_name_function(uintptr_t address, const char *module, const char *role);

/* The functions on the calling thread's stack, innermost first. Returns how many it found. */
size_t prof_list_callers(uintptr_t *functions, size_t capacity);

/*
 * For a function that only passes the server's own work on. It is left out of the stacks that run
 * through it, where it would look like the profiler's cost.
 */
#define PROF_TRANSPARENT __attribute__((section("prof_transparent")))

/* Labels: whose work the calling thread is doing. None of these blocks or allocates. */

/* A configured name. Zero `id`; the core fills it on first use. */
typedef struct {
    const char *text;
    uint32_t id;
} prof_name;

/* True while a capture runs in this worker. Otherwise an adapter may skip the calls below. */
extern PROF_INTERNAL volatile bool prof_labels_wanted;

/* `location` is NULL for work that has a server but no location. */
static inline prof_label prof_label_of(prof_name *server, prof_name *location);

static inline void prof_label_set(prof_label label);

/*
 * For work on a connection whose next location is not known yet: a handshake, a request's header.
 * Its samples go to the connection's last location until prof_label_claim moves them. `connection`
 * is any nonzero number that no other recent connection of this worker has.
 */
static inline void prof_label_await(uint64_t connection);

/* Sets the label, and gives it the samples that wait on the connection. */
void prof_label_claim(uint64_t connection, prof_label label);

/* Samples that wait on one number wait on another from now on. */
void prof_label_hand_over(uint64_t from, uint64_t to);

/*
 * For a listener thread that runs no hook. A thread other than the main one that has no label, and
 * runs code of the library that holds `address`, awaits PROF_NEXT_CONNECTION: hand that over to
 * each connection that is dispatched. It has no effect if `address` is in the program itself.
 */
#define PROF_NEXT_CONNECTION (UINT64_MAX - 1)
void prof_label_listener(uintptr_t address);

/* Call once for each location that a request enters. */
void prof_label_count_request(prof_label label);

/*
 * Between these, what the calling thread waits for is a delay; at other times it waits for work.
 * Call them even while nothing records, or a capture misses the requests that are already stuck.
 * `work` is any pointer that tells a request from the next. If the thread has gone on to other
 * work, prof_serving_end does nothing and returns false; NULL ends any.
 */
static inline void prof_serving_begin(const void *work);
static inline bool prof_serving_end(const void *work);

/* Timing an event loop's handlers */

/* While this is true, call the two functions around each handler. A spare end does nothing. */
extern PROF_INTERNAL volatile bool prof_handlers_are_timed;
void prof_handler_begin(prof_work work);
void prof_handler_end(void);

/* Whether the call that returns to `return_address` is made by the host's `event_function`. */
bool prof_is_event_function(uintptr_t return_address);

typedef struct {
    const char *name; /* of a library's function */
    uintptr_t hook;
    uintptr_t original; /* for the hook to call; the core fills it in */
    bool is_on;
} prof_call_hook;

/*
 * Sends the program's own calls of a function to a hook, or no longer. It has no effect until the
 * loader has bound the call, so repeat it; that costs nothing once it has worked.
 */
void prof_hook_call(prof_call_hook *call, bool on);

/* Requests below a mount point */

typedef enum {
    PROF_ACCESS_LOCAL,
    PROF_ACCESS_ANY,
} prof_access;

struct sockaddr;

/* Only `context` and `log` are used after prof_exchange_begin has returned. */
typedef struct {
    const char *method;
    const char *mount;      /* the location's prefix */
    const char *path;       /* decoded, with the prefix */
    const char *query;      /* not decoded; may be NULL */
    const char *host;       /* Host or :authority; may be NULL */
    int64_t content_length; /* -1 if unknown */

    prof_access access;
    int socket;                    /* the client's connection; only asked for its addresses */
    const struct sockaddr *peer;   /* only if `socket` is not connected, as in QUIC */
    const struct sockaddr *client; /* after realip or mod_remoteip */
    const char *client_text;
    bool is_tls;
    bool is_subrequest;
    bool is_http_1_0; /* or older */
    bool is_relayed;  /* PROXY protocol, or a forwarding header that the server has removed */

    void *context;
    const char *(*header)(void *context, const char *name); /* NULL if absent; ignores case */
    void (*log)(void *context, prof_log_level level, const char *line);
} prof_request;

typedef struct {
    const char *name;
    const char *value;
} prof_header;

/* It belongs to the exchange. For HEAD the adapter leaves the body out. */
typedef struct {
    int status;
    const char *content_type; /* NULL with status 204 */
    const prof_header *headers;
    size_t header_count;
    const char *body;
    size_t body_length;

    /*
     * If not NULL, send nothing: redirect internally to this path, with the same query. The
     * server's rules for a route must also hold for its other spellings.
     */
    const char *redirect;
} prof_response;

/*
 * One request and its answer. No call blocks, and all come from the thread that began it:
 *
 *     exchange = prof_exchange_begin(&request);
 *     while (prof_exchange_wants_body(exchange) && there is more of it)
 *         prof_exchange_add_body(exchange, bytes, length);
 *     while ((wait_ms = prof_exchange_poll(exchange)) > 0 && the client is there)
 *         wait that long;
 *     send prof_exchange_response(exchange);
 *     prof_exchange_end(exchange);
 */
typedef struct prof_exchange prof_exchange;

/* NULL when out of memory. */
prof_exchange *prof_exchange_begin(const prof_request *request);

/* False once the request has been refused, as it is when its body is too large. */
bool prof_exchange_wants_body(const prof_exchange *exchange);
void prof_exchange_add_body(prof_exchange *exchange, const void *bytes, size_t length);

/* 0 when the response is ready; otherwise the milliseconds after which to ask again. */
int prof_exchange_poll(prof_exchange *exchange);
const prof_response *prof_exchange_response(const prof_exchange *exchange);

/* Allowed at any point. A capture that ran only for this request stops. */
void prof_exchange_end(prof_exchange *exchange);

#include "context/own_thread.h"

#endif
