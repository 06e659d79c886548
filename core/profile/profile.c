#include "profile/profile.h"

#include <string.h>

#include "base/text.h"

typedef struct {
    uint32_t object;
    uint32_t address;
} site_key;

typedef struct {
    const char *name;
    uint32_t order;
} role;

void prof_profile_init(prof_profile *profile)
{
    *profile = (prof_profile){
        .engine = "",
        .software = "",
        .incident.kind = PROF_INCIDENT_KIND_END,
        .base_scale = 1,
        .objects = PROF_MAP_OF(prof_object),
        .functions = PROF_MAP_OF(prof_function),
        .sites = PROF_MAP_OF(prof_site),
        .requests = PROF_MAP_OF(prof_requests),
        .roles = PROF_MAP_OF(role),
    };
}

void prof_profile_free(prof_profile *profile)
{
    prof_map_free(&profile->objects);
    prof_map_free(&profile->functions);
    prof_map_free(&profile->sites);
    prof_buffer_free(&profile->samples);
    prof_buffer_free(&profile->workers);
    prof_buffer_free(&profile->processes.rows);
    prof_buffer_free(&profile->draining);
    prof_buffer_free(&profile->latency.durations);
    prof_buffer_free(&profile->latency.slowest);
    prof_buffer_free(&profile->latency.parts);
    prof_map_free(&profile->requests);
    prof_map_free(&profile->roles);
    prof_buffer_free(&profile->notes);
    prof_map_free(&profile->label_names);
    prof_map_free(&profile->strings);
    prof_map_free(&profile->stacks);
    prof_buffer_free(&profile->scratch);
}

bool prof_profile_failed(const prof_profile *profile)
{
    return profile->objects.failed || profile->functions.failed || profile->sites.failed ||
           profile->samples.failed || profile->workers.failed || profile->requests.failed ||
           profile->roles.failed || profile->label_names.failed || profile->notes.failed ||
           profile->strings.failed || profile->stacks.failed || profile->scratch.failed ||
           profile->processes.rows.failed || profile->draining.failed ||
           profile->latency.durations.failed || profile->latency.slowest.failed ||
           profile->latency.parts.failed;
}

const char *prof_profile_intern(prof_profile *profile, const char *bytes, size_t length)
{
    uint32_t index = prof_map_put(&profile->strings, bytes, length, NULL);
    return index != PROF_NO_INDEX ? prof_map_key(&profile->strings, index) : "";
}

const char *prof_profile_text(prof_profile *profile, const char *text)
{
    size_t plain = 0;

    while (text[plain] >= ' ' && text[plain] <= '~') {
        plain++;
    }
    if (text[plain] == '\0') {
        return prof_profile_intern(profile, text, plain);
    }
    prof_buffer_truncate(&profile->scratch, 0);
    prof_text_clean(&profile->scratch, text, strlen(text));
    return prof_profile_intern(profile, profile->scratch.data, profile->scratch.length);
}

static const char *format_text(prof_profile *profile, const char *format, va_list arguments)
{
    prof_buffer raw = {0};

    prof_buffer_vprintf(&raw, format, arguments);
    profile->scratch.failed |= raw.failed;
    const char *text = prof_profile_text(profile, prof_buffer_text(&raw));
    prof_buffer_free(&raw);
    return text;
}

const char *prof_profile_printf(prof_profile *profile, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(profile, format, arguments);
    va_end(arguments);
    return text;
}

void prof_profile_note(prof_profile *profile, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = format_text(profile, format, arguments);
    va_end(arguments);
    prof_buffer_append(&profile->notes, &text, sizeof(text));
}

uint64_t prof_object_base(const prof_object_identity *identity)
{
    /* 4 GiB apart and below 2^63, where the Perl clients and pprof expect user addresses. */
    uint64_t hash = prof_hash_bytes(0, identity, sizeof(*identity));
    return (hash >> 34 | UINT64_C(1) << 30) << 32;
}

static const char *build_id_text(prof_profile *profile, const prof_object_identity *identity)
{
    static const char digits[] = "0123456789abcdef";
    char text[2 * PROF_MAX_BUILD_ID + 1] = "";

    for (size_t i = 0; i < identity->build_id_length && i < PROF_MAX_BUILD_ID; i++) {
        text[2 * i] = digits[identity->build_id[i] >> 4];
        text[2 * i + 1] = digits[identity->build_id[i] & 15];
    }
    return prof_profile_text(profile, text);
}

uint32_t prof_profile_add_object(prof_profile *profile, const prof_object_identity *identity,
                                 const char *path)
{
    bool added;
    uint32_t index = prof_map_put(&profile->objects, identity, sizeof(*identity), &added);

    if (added) {
        *prof_profile_object(profile, index) = (prof_object){
            .identity = *identity,
            .path = prof_profile_text(profile, path),
            .raw_path = prof_profile_intern(profile, path, strlen(path)),
            .name = prof_profile_text(profile, prof_text_file_name(path)),
            .build_id = build_id_text(profile, identity),
            .base = prof_object_base(identity),
        };
    } else if (index != PROF_NO_INDEX && prof_profile_object(profile, index)->raw_path[0] == '\0') {
        prof_profile_object(profile, index)->raw_path =
            prof_profile_intern(profile, path, strlen(path));
    }
    return index;
}

uint32_t prof_profile_add_function(prof_profile *profile, const char *name, const char *linker_name,
                                   const char *object_name, prof_naming naming)
{
    const char *key[] = {prof_profile_text(profile, name), prof_profile_text(profile, object_name)};
    bool added;
    uint32_t index = prof_map_put(&profile->functions, key, sizeof(key), &added);

    if (added) {
        *prof_profile_function(profile, index) = (prof_function){
            .name = key[0],
            .linker_name = prof_profile_text(profile, linker_name),
            .object_name = key[1],
            .naming = naming,
            .file = prof_profile_intern(profile, "", 0),
        };
    }
    return index;
}

static uint32_t add_site(prof_profile *profile, site_key key, uint32_t function)
{
    bool added;
    uint32_t index = prof_map_put(&profile->sites, &key, sizeof(key), &added);

    if (added) {
        *prof_profile_site(profile, index) = (prof_site){
            .object = key.object,
            .address = key.object != PROF_NO_INDEX ? key.address : 0,
            .function = function,
            .file = prof_profile_intern(profile, "", 0),
        };
    }
    return index;
}

uint32_t prof_profile_add_site(prof_profile *profile, uint32_t object, uint32_t address)
{
    if (object == PROF_NO_INDEX) {
        return PROF_NO_INDEX;
    }
    return add_site(profile, (site_key){object, address}, PROF_NO_INDEX);
}

uint32_t prof_profile_find_site(const prof_profile *profile, uint32_t object, uint32_t address)
{
    site_key key = {object, address};
    return object != PROF_NO_INDEX ? prof_map_find(&profile->sites, &key, sizeof(key))
                                   : PROF_NO_INDEX;
}

uint32_t prof_profile_add_marker_site(prof_profile *profile, const char *name)
{
    uint32_t function = prof_profile_add_function(profile, name, name, "", PROF_NAMED_BY_MARKER);
    if (function == PROF_NO_INDEX) {
        return PROF_NO_INDEX;
    }
    return add_site(profile, (site_key){PROF_NO_INDEX, function}, function);
}

const char *prof_short_path(const char *path)
{
    /* What follows a bracket stays whole, as in content_by_lua(conf.d/shop/api.conf:7). */
    const char *last = memrchr(path, '/', strcspn(path, "("));
    const char *before = last != NULL ? memrchr(path, '/', (size_t)(last - path)) : NULL;

    return before != NULL ? before + 1 : path;
}

void prof_profile_name_script(prof_profile *profile, prof_function *function, const char *name)
{
    const char *file = prof_short_path(function->file);
    bool is_body = function->first_line == 0;

    function->linker_name = prof_profile_text(profile, name);
    if (file[0] == '\0') {
        function->name = prof_profile_text(profile, name[0] != '\0' ? name : "[unnamed]");
    } else if (name[0] == '\0') {
        function->name =
            is_body ? prof_profile_text(profile, file)
                    : prof_profile_printf(profile, "function (%s:%u)", file, function->first_line);
    } else {
        function->name =
            is_body ? prof_profile_printf(profile, "%s (%s)", name, file)
                    : prof_profile_printf(profile, "%s (%s:%u)", name, file, function->first_line);
    }
}

uint32_t prof_profile_add_script_site(prof_profile *profile, const prof_script *script,
                                      uint32_t line)
{
    const char *language = prof_profile_text(profile, script->language);
    const char *raw_file = prof_profile_intern(profile, script->file, strlen(script->file));
    uintptr_t key[] = {(uintptr_t)language, (uintptr_t)raw_file,
                       (uintptr_t)prof_profile_text(profile, script->name), script->first_line};
    bool added;
    uint32_t index = prof_map_put(&profile->functions, key, sizeof(key), &added);

    if (index == PROF_NO_INDEX) {
        return PROF_NO_INDEX;
    }
    prof_function *function = prof_profile_function(profile, index);
    if (added) {
        *function = (prof_function){
            .object_name = language,
            .naming = PROF_NAMED_BY_SCRIPT,
            .file = prof_profile_text(profile, script->file),
            .raw_file = raw_file,
            .first_line = script->first_line,
        };
        prof_profile_name_script(profile, function, script->name);
        profile->has_scripts = true;
    }
    uint32_t site_of_line[] = {PROF_NO_INDEX, index, line};
    uint32_t site = prof_map_put(&profile->sites, site_of_line, sizeof(site_of_line), &added);
    if (added) {
        *prof_profile_site(profile, site) = (prof_site){
            .object = PROF_NO_INDEX, .function = index, .line = line, .file = function->file};
    }
    return site;
}

prof_sample *prof_profile_add_sample(prof_profile *profile, const uint32_t *sites, size_t depth,
                                     const prof_labels *labels)
{
    uint32_t stack = prof_map_put(&profile->stacks, sites, depth * sizeof(*sites), NULL);
    prof_sample *sample =
        prof_profile_failed(profile) ? NULL : PROF_PUSH(&profile->samples, prof_sample);

    if (sample != NULL) {
        sample->sites = prof_map_key(&profile->stacks, stack);
        sample->depth = (uint32_t)depth;
        sample->labels = *labels;
    }
    return sample;
}

prof_requests *prof_profile_add_requests(prof_profile *profile, const prof_labels *labels)
{
    prof_requests *requests = prof_map_slot(&profile->requests, labels, sizeof(*labels), NULL);
    if (requests != NULL) {
        requests->labels = *labels;
    }
    return requests;
}

void prof_profile_add_role(prof_profile *profile, uint32_t object, uint32_t address,
                           const char *name, uint32_t order)
{
    site_key key = {object, address};
    const char *text = prof_profile_text(profile, name);
    role *kept = prof_map_slot(&profile->roles, &key, sizeof(key), NULL);

    if (kept != NULL && (kept->name == NULL || order < kept->order)) {
        *kept = (role){text, order};
    }
}

const char *prof_profile_find_role(const prof_profile *profile, uint32_t object, uint32_t address)
{
    site_key key = {object, address};
    uint32_t index = prof_map_find(&profile->roles, &key, sizeof(key));
    return index != PROF_NO_INDEX ? ((role *)prof_map_value(&profile->roles, index))->name : NULL;
}

const char *prof_marker_name(prof_frame marker)
{
    switch (marker) {
    case PROF_FRAME_JIT:
        return "[jit]";
    case PROF_FRAME_JIT_PCRE:
        return "[jit: PCRE]";
    case PROF_FRAME_JIT_LUA:
        return "[jit: LuaJIT]";
    case PROF_FRAME_JIT_PHP:
        return "[jit: PHP]";
    case PROF_FRAME_NATIVE_SKIPPED:
        return "[native frames skipped]";
    case PROF_FRAME_SCRIPT_UNREADABLE:
        return "[script frames unreadable]";
    case PROF_FRAME_LUA_STRINGS:
        return "[Lua string table]";
    case PROF_FRAME_TRUNCATED:
        return "[truncated]";
    case PROF_FRAME_UNWIND_STOPPED:
        return "[unwind stopped]";
    case PROF_FRAME_UNSAMPLED:
        return "[unsampled]";
    case PROF_FRAME_WAIT_DISK:
        return "[wait: disk]";
    case PROF_FRAME_WAIT_SOCKET:
        return "[wait: socket]";
    case PROF_FRAME_WAIT_PIPE:
        return "[wait: pipe]";
    case PROF_FRAME_WAIT_SLEEP:
        return "[wait: sleep]";
    case PROF_FRAME_WAIT_LOCK:
        return "[wait: lock]";
    case PROF_FRAME_WAIT_CHILD:
        return "[wait: child process]";
    case PROF_FRAME_WAIT_POLL:
        return "[wait: socket or pipe]";
    case PROF_FRAME_WAIT_SELECT:
        return "[wait: socket, pipe or sleep]";
    case PROF_FRAME_WAIT_OTHER:
        return "[wait: other]";
    default:
        return "[lost]";
    }
}

const char *prof_outcome_name(prof_outcome outcome)
{
    static const char *const names[] = {"", "pass", "fail", "record longer"};
    return names[outcome];
}

const char *prof_worker_state_name(prof_worker_state state)
{
    static const char *const names[] = {"complete", "joined", "exited", "unresponsive",
                                        "unprofiled"};
    return names[state];
}
