/*
 * The two pprof protocols: Go's, for go tool pprof, Alloy and Parca, and gperftools', for jeprof
 * and google-pprof. Their captures are not kept, unless a browser shows one as a flame graph.
 */
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/host.h"
#include "http/addresses.h"
#include "http/launch.h"
#include "http/profile.h"
#include "profile/load.h"
#include "render/address.h"
#include "store/dictionary.h"
#include "worker/start.h"

#define GPERFTOOLS_PARAMS                                                                          \
    (PROF_PARAM(SECONDS) | PROF_PARAM(ENGINE) | PROF_PARAM(SERVER) | PROF_PARAM(LOCATION) |        \
     PROF_PARAM(PID) | PROF_PARAM(LABEL) | PROF_PARAM(FOCUS) | PROF_PARAM(IGNORE))

#define GO_PARAMS                                                                                  \
    (GPERFTOOLS_PARAMS | PROF_PARAM(FORMAT) | PROF_PARAM(GROUP) | PROF_PARAM(DEBUG) |              \
     PROF_PARAM(GC) | PROF_PARAM(FRAMES))

/* Clients only ask whether it is above zero. */
#define SYMBOL_COUNT "num_symbols: 1\n"

/* A request of 4 MiB could otherwise ask for one long name 200,000 times. */
#define LONGEST_ANSWER ((size_t)32 << 20)

static bool check_counts_freed(uint32_t index, prof_error *error)
{
    prof_settings alloc = {.event = PROF_EVENT_ALLOC, .engine = index, .duration_ns = PROF_SECOND};

    if (prof_engine_accepts(alloc, error)) {
        return true;
    }
    prof_fail(error, PROF_WRONG_STATE,
              "engine %s has been recording only what is live, not all that was allocated",
              prof_engine_at(index)->name);
    return prof_hint(error,
                     "Add `%s` and reload, or restart with jemalloc and prof_accum:true; "
                     "/memory/state has the lines.",
                     prof_directive_line(PROF_DIRECTIVE_CONTINUOUS, "heap").text);
}

/* A flame graph in a browser has a person behind it, who will reload it and pass its link on. */
static prof_capture_kind kind_of(const prof_exchange *exchange)
{
    return exchange->is_from_browser && prof_formats[exchange->format].has_script &&
                   !exchange->report.shows_allocated
               ? PROF_KIND_PROFILE
               : PROF_KIND_SCRAPE;
}

/*
 * Answers with the heap as it has been recorded since the workers started. All that was allocated
 * needs a snapshot too, which has the workers bring their totals up to date.
 */
static bool since_start(prof_exchange *exchange)
{
    exchange->report.shows_allocated = exchange->params.event == PROF_EVENT_ALLOC;
    return prof_launch_settings(exchange, PROF_EVENT_HEAP, kind_of(exchange),
                                exchange->params.engine) &&
           (!exchange->report.shows_allocated ||
            check_counts_freed(exchange->settings.engine, &exchange->error)) &&
           prof_record_profile(exchange);
}

static bool record(prof_exchange *exchange)
{
    const prof_params *params = &exchange->params;

    if (params->debug != 0 && prof_params_have(params, PROF_PARAM(FORMAT))) {
        prof_fail(&exchange->error, PROF_BAD_PARAMETER, "debug and format both choose the format");
        return prof_hint(&exchange->error, "Give only one of them.");
    }
    if (params->debug != 0) {
        exchange->format = PROF_FORMAT_GO_TEXT;
    }
    return prof_events[params->event].unit == PROF_UNIT_BYTES && params->duration_ns == 0
               ? since_start(exchange)
               : prof_record_route(exchange, kind_of(exchange));
}

typedef struct {
    prof_profile profile;
    prof_map bases;     /* an object's synthetic base -> its index in the profile */
    prof_map addresses; /* uint64_t -> its site, or PROF_NO_INDEX */
} resolver;

static bool visit_object(void *context, const prof_record *record)
{
    resolver *with = context;
    prof_object_identity identity;

    if (record->key_size < sizeof(identity)) {
        return false;
    }
    memcpy(&identity, record->key, sizeof(identity));
    if (identity.build_id_length > PROF_MAX_BUILD_ID) {
        return false;
    }
    uint64_t base = prof_object_base(&identity);
    uint32_t *index = prof_map_slot(&with->bases, &base, sizeof(base), NULL);
    if (index != NULL) {
        *index = prof_profile_add_object(&with->profile, &identity,
                                         record->key + offsetof(prof_object_key, path));
    }
    with->profile.scratch.failed |= index == NULL;
    return !prof_profile_failed(&with->profile);
}

static uint32_t marker_at(prof_profile *profile, uint64_t address)
{
    for (prof_frame marker = PROF_FRAME_JIT; marker <= PROF_FRAME_MARKER_END; marker++) {
        const char *name = marker < PROF_FRAME_MARKER_END ? prof_marker_name(marker) : PROF_FOLDED;
        if (prof_marker_address(name) / PROF_MARKER_SPAN == address / PROF_MARKER_SPAN) {
            return prof_profile_add_marker_site(profile, name);
        }
    }
    return PROF_NO_INDEX;
}

static uint32_t site_at(resolver *with, uint64_t address)
{
    uint32_t offset = (uint32_t)address;
    uint64_t base = address - offset;
    uint32_t found = prof_map_find(&with->bases, &base, sizeof(base));

    if (found == PROF_NO_INDEX) {
        return marker_at(&with->profile, address);
    }
    uint32_t object = *(const uint32_t *)prof_map_value(&with->bases, found);
    const prof_object_identity *identity = &prof_profile_object(&with->profile, object)->identity;
    return offset >= identity->text_start && offset < identity->text_end
               ? prof_profile_add_site(&with->profile, object, offset)
               : PROF_NO_INDEX;
}

static uint64_t address_at(const resolver *with, uint32_t index)
{
    return *(const uint64_t *)prof_map_key(&with->addresses, index);
}

static bool resolve(resolver *with, prof_error *error)
{
    const prof_table *dictionary = &prof_region.header->dictionary;
    bool is_sound = prof_table_each(dictionary, PROF_RECORD_OBJECT, visit_object, with);

    if (!prof_load_result(&with->profile, is_sound, error)) {
        return false;
    }
    for (uint32_t i = 0; i < with->addresses.count; i++) {
        *(uint32_t *)prof_map_value(&with->addresses, i) = site_at(with, address_at(with, i));
    }
    return prof_name_profile(&with->profile, false, error);
}

/*
 * The Perl clients take "--" for the border between inlined functions, and copy names unescaped
 * into DOT strings and collapsed stacks.
 */
static void write_for_perl(prof_buffer *out, const char *name)
{
    for (const char *at = name; *at != '\0'; at++) {
        if (*at == '"' || *at == ';' || (*at == '-' && at > name && at[-1] == '-')) {
            prof_buffer_printf(out, "\\x%02x", *at);
        } else {
            prof_buffer_putc(out, *at);
        }
    }
}

/* An address that no profile of this server can hold gets no line, as in Go. */
static bool write_names(prof_exchange *exchange, const resolver *with)
{
    bool is_go = strcmp(exchange->route->path, "/debug/pprof/symbol") == 0;
    prof_buffer *out = &exchange->out;

    prof_buffer_puts(out, is_go ? SYMBOL_COUNT : "");
    for (uint32_t i = 0; i < with->addresses.count; i++) {
        uint32_t site = *(const uint32_t *)prof_map_value(&with->addresses, i);
        if (site == PROF_NO_INDEX) {
            continue;
        }
        uint32_t function = prof_profile_site(&with->profile, site)->function;
        const char *name = prof_profile_function(&with->profile, function)->name;

        prof_buffer_printf(out, "0x%" PRIx64 "%c", address_at(with, i), is_go ? ' ' : '\t');
        (is_go ? prof_buffer_puts : write_for_perl)(out, name);
        prof_buffer_putc(out, '\n');
        if (out->length > LONGEST_ANSWER) {
            prof_fail(&exchange->error, PROF_BODY_TOO_LARGE, "these names take over %zu MiB",
                      LONGEST_ANSWER >> 20);
            return prof_hint(&exchange->error, "Send fewer addresses in each request.");
        }
    }
    return prof_respond(exchange, PROF_TYPE_TEXT);
}

static bool name_addresses(prof_exchange *exchange)
{
    resolver with = {.bases = PROF_MAP_OF(uint32_t), .addresses = PROF_MAP_OF(uint32_t)};

    prof_profile_init(&with.profile);
    bool succeeded = prof_addresses_parse(exchange->body.data, exchange->body.length,
                                          &with.addresses, &exchange->error) &&
                     resolve(&with, &exchange->error) && write_names(exchange, &with);
    prof_profile_free(&with.profile);
    prof_map_free(&with.bases);
    prof_map_free(&with.addresses);
    return succeeded;
}

/* Any worker can name an address from any other's profile. */
static bool symbol(prof_exchange *exchange)
{
    if (exchange->body.length == 0) {
        prof_buffer_puts(&exchange->out, SYMBOL_COUNT);
        return prof_respond(exchange, PROF_TYPE_TEXT);
    }
    prof_host_name_functions();
    return prof_exchange_offload(exchange, name_addresses);
}

/* Never the arguments, which may hold secrets, and no NUL, which aborts the Perl clients. */
static bool cmdline(prof_exchange *exchange)
{
    static const char deleted[] = " (deleted)";
    char link[PATH_MAX] = "";
    ssize_t length = readlink("/proc/self/exe", link, sizeof(link) - 1);
    ssize_t suffix = length - (ssize_t)strlen(deleted);

    if (suffix > 0 && strcmp(link + suffix, deleted) == 0) {
        link[suffix] = '\0';
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const char *path = length > 0 ? link : (const char *)getauxval(AT_EXECFN);
    if (path == NULL) {
        path = prof_process.host.words.program;
    }
    prof_text_clean(&exchange->out, path, strlen(path));
    return prof_respond(exchange, PROF_TYPE_TEXT);
}

static void write_text_index(prof_buffer *out, const char *base_url)
{
    prof_buffer_printf(out, "go tool pprof '%s/debug/pprof/profile?seconds=10'\n\n", base_url);
    for (const prof_route *route = prof_go_routes + 1; route->path != NULL; route++) {
        prof_buffer_printf(out, "%-9s%s\n", strrchr(route->path, '/') + 1, route->summary);
    }
}

/* Neither the base URL nor the route table holds anything that HTML would act on. */
static void write_html_index(prof_buffer *out, const char *base_url)
{
    const char *host = strstr(base_url, "//") + 2;
    const char *mount = host + strcspn(host, "/");

    prof_buffer_printf(out,
                       "<!doctype html>\n<html lang=\"en\">\n<title>/debug/pprof/</title>\n"
                       "<h1>/debug/pprof/</h1>\n"
                       "<p><code>go tool pprof '%s/debug/pprof/profile?seconds=10'</code>\n"
                       "<p>For flame graphs, open the <a href=\"%s/\">console</a>.\n<dl>\n",
                       base_url, mount);
    for (const prof_route *route = prof_go_routes + 1; route->path != NULL; route++) {
        prof_buffer_printf(out, "<dt><a href=\"%s%s%s\">%s</a>\n<dd>%s\n", mount, route->path,
                           route->params & PROF_PARAM(DEBUG) ? "?debug=1" : "",
                           strrchr(route->path, '/') + 1, route->summary);
    }
    prof_buffer_puts(out, "</dl>\n</html>\n");
}

static bool list_profiles(prof_exchange *exchange)
{
    const char *base_url = prof_buffer_text(&exchange->base_url);

    if (!exchange->is_from_browser) {
        write_text_index(&exchange->out, base_url);
        return prof_respond(exchange, PROF_TYPE_TEXT);
    }
    write_html_index(&exchange->out, base_url);
    prof_respond_header(exchange, "Content-Security-Policy", "default-src 'none'");
    return prof_respond(exchange, PROF_TYPE_HTML);
}

const prof_route prof_go_routes[] = {
    {
        .path = "/debug/pprof",
        .methods = PROF_GET,
        .params = PROF_PARAM(DEBUG),
        .handle = list_profiles,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The index of Go's protocol, for go tool pprof, Grafana Alloy and Parca.",
        .example_request = "/debug/pprof/",
        .example_response = "a line for each of the routes below",
    },
    {
        .path = "/debug/pprof/profile",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_seconds = 30,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records CPU for 30 seconds. Captures made through a protocol are not kept.",
        .example_request = "/debug/pprof/profile?seconds=2&debug=1",
        .example_response = "cpu_nanoseconds profile: total 3960000000 ...",
    },
    {
        .path = "/debug/pprof/heap",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(INTERVAL),
        .handle = record,
        .default_event = PROF_EVENT_HEAP,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Live memory that was recorded since start; with seconds, what that time adds.",
        .example_request = "/debug/pprof/heap?seconds=2&debug=1",
        .example_response = "heap profile: 256: 1048576 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/debug/pprof/allocs",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(INTERVAL),
        .handle = record,
        .default_event = PROF_EVENT_ALLOC,
        .default_format = PROF_FORMAT_ALLOCS_SCRAPE,
        .has_effects = true,
        .summary = "All allocations that were recorded since start; with seconds, in that time.",
        .example_request = "/debug/pprof/allocs?seconds=2&debug=1",
        .example_response = "heap profile: 512: 2097152 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/debug/pprof/block",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_event = PROF_EVENT_BLOCK,
        .default_seconds = 5,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records for 5 seconds where workers wait while they serve.",
        .example_request = "/debug/pprof/block?seconds=2&debug=1",
        .example_response = "--- contention: ...",
    },
    {
        .path = "/debug/pprof/mutex",
        .methods = PROF_GET | PROF_POST,
        .params = GO_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_event = PROF_EVENT_LOCK,
        .default_seconds = 5,
        .default_format = PROF_FORMAT_SCRAPE,
        .has_effects = true,
        .summary = "Records for 5 seconds where workers wait for locks.",
        .example_request = "/debug/pprof/mutex?seconds=2&debug=1",
        .example_response = "--- mutex: ...",
    },
    {
        .path = "/debug/pprof/symbol",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(DEBUG),
        .handle = symbol,
        .content_type = PROF_TYPE_TEXT,
        .has_own_body = true,
        .summary = "Names a profile's addresses, given as 0xA+0xB in the body or the query.",
        .example_response = "num_symbols: 1",
    },
    {
        .path = "/debug/pprof/cmdline",
        .methods = PROF_GET,
        .params = PROF_PARAM(DEBUG),
        .handle = cmdline,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The program's path, and never its arguments.",
        .example_response = "/usr/sbin/nginx",
    },
    {0},
};

const prof_route prof_gperftools_routes[] = {
    {
        .path = "/pprof/profile",
        .methods = PROF_GET | PROF_POST,
        .params = GPERFTOOLS_PARAMS | PROF_PARAM(HZ),
        .handle = record,
        .default_seconds = 30,
        .content_type = PROF_TYPE_BINARY,
        .default_format = PROF_FORMAT_RAW,
        .has_effects = true,
        .summary = "Records CPU for 30 seconds, for jeprof and google-pprof.",
        .example_request = "/pprof/profile?seconds=2",
        .example_response = "gperftools' binary CPU format",
    },
    {
        .path = "/pprof/heap",
        .methods = PROF_GET | PROF_POST,
        .params = GPERFTOOLS_PARAMS | PROF_PARAM(INTERVAL),
        .handle = record,
        .default_event = PROF_EVENT_HEAP,
        .content_type = PROF_TYPE_BINARY,
        .default_format = PROF_FORMAT_RAW,
        .has_effects = true,
        .summary = "Memory that was recorded since start, for jeprof and google-pprof.",
        .example_request = "/pprof/heap?seconds=2",
        .example_response = "heap profile: 256: 1048576 [512: 2097152] @ heapprofile ...",
    },
    {
        .path = "/pprof/symbol",
        .methods = PROF_GET | PROF_POST,
        .params = PROF_PARAM(RETAIN) | PROF_PARAM(EXCLUDE),
        .handle = symbol,
        .content_type = PROF_TYPE_TEXT,
        .has_own_body = true,
        .summary = "Names a raw profile's addresses, given as 0xA+0xB in the body.",
        .example_response = "num_symbols: 1",
    },
    {
        .path = "/pprof/cmdline",
        .methods = PROF_GET,
        .handle = cmdline,
        .content_type = PROF_TYPE_TEXT,
        .is_static = true,
        .summary = "The program's path, and never its arguments.",
        .example_response = "/usr/sbin/nginx",
    },
    {0},
};
