/*
 * The profiler's core, as a server adapter sees it. With profiler_request.h, which it includes,
 * this is its whole interface.
 *
 * Lifecycle
 *
 *   master   prof_config_set       for each directive
 *            prof_host_install     once the configuration is read
 *            prof_memory_map       once, before the first fork; it outlives reloads
 *   worker   prof_worker_start     after the fork
 *            prof_worker_sync      event loops only: when woken, and when it asks for it
 *            prof_request_*        as requests come and go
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

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h> /* defines __GLIBC__ */

#include "profiler_request.h"

#define PROF_VERSION "0.1.0"

/* Lets another file reach a variable without the loader's table. */
#define PROF_INTERNAL __attribute__((visibility("hidden")))

/* Keeps a rare case apart, so that the common one in its caller needs no stack frame. */
#define PROF_SELDOM __attribute__((noinline))

/* Safe to touch in a signal handler: glibc's default model allocates on first use, musl's not. */
#ifdef __GLIBC__
#define PROF_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define PROF_THREAD_LOCAL _Thread_local
#endif

/* Configuration */

/* A configured name. Zero `id`; the core fills it on first use, unless it has no room yet. */
typedef struct prof_name {
    const char *text;
    uint32_t id;
    const struct prof_name *next;

    /* Where a location is written. `file` is NULL for any other name. */
    struct {
        const struct prof_name *server; /* NULL if the section is for every server */
        const char *file;
        uint32_t line;
    } place;
} prof_name;

typedef struct {
    size_t memory;
    unsigned history;
    int64_t max_duration_ns;
    const char *symbol_path; /* borrowed from the server's configuration, or NULL */
    unsigned continuous;     /* a bit for each event */
    int64_t stall_ns;        /* 0 if stalls are not watched for */
    int64_t read_unix_ns;    /* when the server began to read it, and so its scripts */
    const prof_name *names;
    struct {
        const char *path; /* borrowed likewise, or NULL */
        int64_t keep_ns;
        int64_t max_bytes;
        size_t options_left; /* on the line that is being read */
    } directory;

    /* The names of the operator's labels. The adapter keeps what gives their values. */
    size_t label_count;
    char labels[PROF_MAX_LABELS][PROF_MAX_LABEL_NAME + 1];
} prof_config;

/* Lists `name`, once, as part of `config`, so that its metrics go on across the reload. */
static inline void prof_config_add_name(prof_config *config, prof_name *name)
{
    name->next = config->names;
    config->names = name;
}

typedef enum {
    PROF_DIRECTIVE_ENABLE, /* these two belong to a location, so the adapter keeps their values */
    PROF_DIRECTIVE_ACCESS,
    PROF_DIRECTIVE_LABEL, /* the core is given its name, and the adapter keeps its value */
    PROF_DIRECTIVE_MEMORY,
    PROF_DIRECTIVE_HISTORY,
    PROF_DIRECTIVE_MAX_DURATION,
    PROF_DIRECTIVE_SYMBOL_PATH,
    PROF_DIRECTIVE_CONTINUOUS,
    PROF_DIRECTIVE_STALL,
    PROF_DIRECTIVE_DIRECTORY,
    PROF_DIRECTIVE_END,
} prof_directive;

/* Every directive. Each adapter registers its own from this table. */
extern const struct prof_directive_info {
    const char *name; /* lower-case words joined by underscores */
    const char *help;
    bool is_path; /* the adapter makes the first value absolute */
    bool is_list; /* the adapter sets each value in turn */
} prof_directives[PROF_DIRECTIVE_END];

/* Returns why a library of the core could not be loaded, or NULL. If so, do not use the core. */
const char *prof_missing_library(void);

void prof_config_init(prof_config *config);

/*
 * Stores `value`, one of the `count` on a directive's line, and borrows it. Returns NULL, or else
 * what would be valid.
 */
const char *prof_config_set(prof_config *config, prof_directive directive, const char *value,
                            size_t count);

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
    size_t failures; /* allocations that found no room, since it was made */
} prof_zone;

/* A client's connection. */
typedef struct {
    bool has_request;
    bool is_upgraded; /* the request became a tunnel, such as a WebSocket */
    prof_label label; /* the request's */
} prof_connection;

/* Its strings are borrowed for the life of the process. */
typedef struct {
    const char *software; /* "nginx/1.22.1" */
    int32_t master;       /* its pid; if 0, no process but the workers is described */

    /* What the command lines of the master's helpers contain. Both NULL if it has none. */
    struct {
        const char *cache_manager;
        const char *cache_loader;
    } titles;

    /* One thread serves all, and calls prof_worker_sync. If not, the core runs a helper thread. */
    bool has_event_loop;
    /* The main thread serves nothing, and waits for a signal to interrupt its system call. */
    bool main_thread_awaits_signal;
    /* A binary upgrade keeps only the environment variables that the configuration names. */
    bool filters_environment;
    /* The directive without which workers are not dumpable, which closes most of /proc to them. */
    const char *dumpable_directive;
    /* The loaded module that forks a process for each connection, or NULL. None is profiled. */
    const char *forking_module;
    /* After how long an old worker closes its connections, or 0 if nothing makes it. */
    int64_t drain_limit_ns;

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
     * For an event loop: finds whose work a sample of any thread is. It must be signal-safe.
     * Returns whether the stack holds any connection or request.
     */
    bool (*find_work)(const prof_held *held, prof_work *work);

    /*
     * Appends to each of `tags` its value for `request`, or sets it unread. `request` may be stale,
     * so it reads only through `held`, and must be signal-safe. Returns the serial, or 0 if stale.
     */
    uint64_t (*peek_tags)(const prof_held *held, const void *request, prof_tags *tags);

    /* The same for every value, in the thread that ends `request`. It must leave no trace in it. */
    void (*evaluate_tags)(const void *request, prof_tags *tags);

    /* Calls prof_name_function for the server's tables. Called before the first profile. */
    void (*name_functions)(void);

    /* Describes a zone without waiting for its lock; false beyond the last. May be NULL. */
    bool (*zone_at)(size_t index, prof_zone *zone);

    /* For an event loop: visits this worker's client connections. */
    void (*each_connection)(void (*visit)(void *context, const prof_connection *connection),
                            void *context);

    /*
     * Visits a slice of this worker's requests in flight, also those older than any capture, from
     * `cursor` on, and moves that. Returns false if the list has ended. A slice ends when `visit`
     * returns false, or after about 4,096 places that hold no request. Requests come and go between
     * slices: one may be visited twice, but one that stays must not be missed.
     *
     * An event loop is asked from within prof_worker_sync, so no request changes meanwhile. Any
     * other server is asked from a thread of the profiler's, while its own threads go on.
     */
    bool (*each_request)(prof_request_cursor *cursor, prof_request_visitor *visit, void *context);

    /*
     * May be NULL. Adds to `state` what its thread waits for in `call`. Returns whether that says
     * all; if not, the call's stack follows the steps.
     */
    bool (*name_wait)(prof_blocked_call *call, prof_request_state *state);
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

/* Says that this worker takes no more connections. A reload needs no such call. Signal-safe. */
void prof_worker_drain(void);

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

/* Requests and their labels. None of these blocks or allocates. */

/* True while a capture runs in this worker. Otherwise only the inline calls below are needed. */
extern PROF_INTERNAL volatile bool prof_labels_wanted;

/*
 * For an event loop to note a request whose end needs no call. The core clears it whenever captures
 * may have changed, since the adapter sees no end while none runs, and addresses are reused.
 */
extern PROF_INTERNAL const void *volatile prof_last_entered;

/* Returns the label of two names. `location` is NULL for work that has a server but no location. */
prof_label prof_label_of_new_names(prof_name *server, prof_name *location);

/* The same, without a call once both names are known. */
static inline prof_label prof_label_of(prof_name *server, prof_name *location)
{
    uint32_t server_id = __atomic_load_n(&server->id, __ATOMIC_RELAXED);
    uint32_t location_id = location != NULL ? __atomic_load_n(&location->id, __ATOMIC_RELAXED) : 0;

    if (__builtin_expect(server_id == 0 || location_id == 0, 0)) {
        return prof_label_of_new_names(server, location);
    }
    return (prof_label)server_id << 32 | location_id;
}

/* Tells whether `label` may be kept: a name that had no room must be asked for again. */
static inline bool prof_label_is_final(prof_label label)
{
    return (uint32_t)label != UINT32_MAX && label >> 32 != UINT32_MAX;
}

/*
 * A request or subrequest that the server serves. The adapter keeps it with the server's own,
 * zeroed at first, and across internal redirects.
 */
typedef struct __attribute__((may_alias)) {
    prof_label label; /* of the last location that it entered */
} prof_request;

/*
 * Moves `request` to the location `label`, where it counts once, and makes that the thread's label.
 * It gets the pending samples of `connection`: any nonzero number that no other recent connection
 * of this worker has, or 0 for a subrequest.
 */
void prof_request_enter(prof_request *request, uint64_t connection, prof_label label);

/*
 * Ends `request`, which counts under `label` if it entered no location. What the thread does next
 * is pending on `connection`, which is 0 if the thread has gone on to another request.
 */
void prof_request_end(prof_request *request, uint64_t connection, prof_label label);

/* While prof_labels_wanted: gives the pending samples of `connection` to the request `serial`. */
void prof_tags_claim(uint64_t connection, uint64_t serial);

/* Likewise: ends `request`, after its access log and prof_request_end. May call evaluate_tags. */
void prof_tags_end(const void *request, uint64_t connection, uint64_t serial);

/* True while event=latency records in this worker. It implies prof_labels_wanted. */
extern PROF_INTERNAL volatile bool prof_latency_wanted;

/*
 * While prof_latency_wanted: says that `request` ends now, with the HTTP `status`. Call it once,
 * from any thread, also for a request that began before the capture, and list the request no more.
 * It neither blocks nor allocates.
 */
void prof_latency_end(const prof_request_info *request, int status);

/* Only its own thread writes it, through the functions below. */
typedef struct {
    _Atomic prof_label label;
    _Atomic uint64_t connection; /* overrides the label unless 0 */
    const void *_Atomic request; /* NULL while it waits for one */
    _Atomic int64_t attached_ns; /* while prof_stalls_are_watched */
    bool is_published;           /* other threads can read it */
} prof_thread_state;

extern PROF_INTERNAL PROF_THREAD_LOCAL prof_thread_state prof_own_thread;

/* Sets the label of the calling thread's work. */
static inline void prof_label_set(prof_label label)
{
    atomic_store_explicit(&prof_own_thread.label, label, memory_order_release);
    atomic_store_explicit(&prof_own_thread.connection, 0, memory_order_release);
}

/*
 * Makes the thread's work pending on `connection`, whose next location is not known yet, as in a
 * handshake. Its samples have the connection's last location until prof_request_enter moves them.
 */
static inline void prof_label_set_pending(uint64_t connection)
{
    atomic_store_explicit(&prof_own_thread.connection, connection, memory_order_release);
}

/* Moves the pending samples of connection `from` to connection `to`. */
void prof_label_move_pending(uint64_t from, uint64_t to);

/*
 * Labels a listener thread that runs no hook. A thread other than the main one that has no label,
 * and runs code of the library that holds `address`, is pending on PROF_NEXT_CONNECTION: move that
 * to each connection that is dispatched. It has no effect if `address` is in the program itself.
 */
#define PROF_NEXT_CONNECTION (UINT64_MAX - 1)
void prof_label_listener(uintptr_t address);

/* For prof_request_attach: publishes the thread's state, and wakes samplers that rest. */
void prof_serving_announce(void);
extern PROF_INTERNAL _Atomic bool prof_serving_is_awaited;

/* For prof_request_attach too: notes when the thread took up its request. */
void prof_serving_note_time(void);
extern PROF_INTERNAL bool prof_stalls_are_watched;

/*
 * Says that the calling thread serves a request, so that its waits are delays. Call it even while
 * nothing records, or a capture misses the requests that are already stuck. `id` is any pointer
 * that tells the request from the next.
 */
static inline void prof_request_attach(const void *id)
{
    if (prof_stalls_are_watched) {
        prof_serving_note_time();
    }
    atomic_store_explicit(&prof_own_thread.request, id, memory_order_release);
    if (__builtin_expect(!prof_own_thread.is_published ||
                             atomic_load_explicit(&prof_serving_is_awaited, memory_order_relaxed),
                         0)) {
        prof_serving_announce();
    }
}

/* Says that the thread no longer serves `id`, or any if that is NULL. False if it serves another.
 */
static inline bool prof_request_detach(const void *id)
{
    const void *current = atomic_load_explicit(&prof_own_thread.request, memory_order_relaxed);

    if (current != id && current != NULL && id != NULL) {
        return false;
    }
    atomic_store_explicit(&prof_own_thread.request, NULL, memory_order_release);
    return true;
}

/* Timing an event loop's handlers */

/* While this is true, call the two functions around each handler. A spare end does nothing. */
extern PROF_INTERNAL volatile bool prof_handlers_are_timed;
void prof_handler_begin(prof_work work);
void prof_handler_end(void);

/* Notes that some handlers could not be timed. */
void prof_handlers_missed(void);

/* Whether the call that returns to `return_address` is made by the host's `event_function`. */
bool prof_is_event_function(uintptr_t return_address);

typedef struct {
    const char *name; /* of a library's function */
    uintptr_t hook;
    uintptr_t original; /* for the hook to call; the core fills it in */
    bool is_on;
} prof_call_hook;

/* Sends the program's own calls of a function to a hook, or no longer. */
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
} prof_http_request;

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
    size_t later_length; /* of the pieces that follow `body`: see prof_exchange_next_piece */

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
 *     while (its later_length > 0 && prof_exchange_next_piece(exchange))
 *         send its body;
 *     prof_exchange_end(exchange);
 */
typedef struct prof_exchange prof_exchange;

/* NULL when out of memory. */
prof_exchange *prof_exchange_begin(const prof_http_request *request);

/* False once the request has been refused, as it is when its body is too large. */
bool prof_exchange_wants_body(const prof_exchange *exchange);
void prof_exchange_add_body(prof_exchange *exchange, const void *bytes, size_t length);

/* 0 when the response is ready; otherwise the milliseconds after which to ask again. */
int prof_exchange_poll(prof_exchange *exchange);
const prof_response *prof_exchange_response(const prof_exchange *exchange);

/*
 * Overwrites the response's body with the next piece. Call it only while later_length is not 0.
 * False when out of memory: the adapter must then close the connection.
 */
bool prof_exchange_next_piece(prof_exchange *exchange);

/* Allowed at any point. A capture that ran only for this request stops. */
void prof_exchange_end(prof_exchange *exchange);

#endif
