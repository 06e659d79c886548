#include "http/routes/pprof_symbol.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/text.h"
#include "host/host.h"
#include "http/addresses.h"
#include "profile/load.h"
#include "render/address.h"
#include "store/dictionary.h"

/* Clients only ask whether it is above zero. */
#define SYMBOL_COUNT "num_symbols: 1\n"

/* A request of 4 MiB could otherwise ask for one long name 200,000 times. */
#define LONGEST_ANSWER ((size_t)32 << 20)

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
static bool write_names(prof_exchange *exchange, const resolver *with, bool is_go)
{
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

static bool name_addresses(prof_exchange *exchange, bool is_go)
{
    resolver with = {.bases = PROF_MAP_OF(uint32_t), .addresses = PROF_MAP_OF(uint32_t)};

    prof_profile_init(&with.profile);
    bool succeeded = prof_addresses_parse(exchange->body.data, exchange->body.length,
                                          &with.addresses, &exchange->error) &&
                     resolve(&with, &exchange->error) && write_names(exchange, &with, is_go);
    prof_profile_free(&with.profile);
    prof_map_free(&with.bases);
    prof_map_free(&with.addresses);
    return succeeded;
}

static bool name_for_go(prof_exchange *exchange)
{
    return name_addresses(exchange, true);
}

static bool name_for_gperftools(prof_exchange *exchange)
{
    return name_addresses(exchange, false);
}

static bool answer_symbol(prof_exchange *exchange, prof_http_handler *job)
{
    if (exchange->body.length == 0) {
        prof_buffer_puts(&exchange->out, SYMBOL_COUNT);
        return prof_respond(exchange, PROF_TYPE_TEXT);
    }
    prof_host_name_functions();
    return prof_exchange_offload(exchange, job);
}

bool prof_answer_go_symbol(prof_exchange *exchange)
{
    return answer_symbol(exchange, name_for_go);
}

bool prof_answer_gperftools_symbol(prof_exchange *exchange)
{
    return answer_symbol(exchange, name_for_gperftools);
}

/* Never the arguments, which may hold secrets, and no NUL, which aborts the Perl clients. */
bool prof_answer_cmdline(prof_exchange *exchange)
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
