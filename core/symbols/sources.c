#include "symbols/sources.h"

#include <errno.h>

#include "base/clock.h"
#include "base/memory.h"
#include "symbols/debug_files.h"
#include "symbols/identity.h"
#include "symbols/loaded.h"
#include "unwind/cursor.h"

typedef struct {
    const prof_object *object;
    const prof_symbol_options *options;
    int64_t deadline;
    prof_lookup *lookup;
    prof_debug_link link;
    bool has_lines;
    prof_sources_report report;
} reading;

static void read_debug_link(const prof_elf *elf, prof_debug_link *link)
{
    prof_bytes section = prof_elf_read_section(elf, prof_elf_section(elf, ".gnu_debuglink"));
    prof_cursor cursor = prof_cursor_over(section.data, section.size);
    const char *name = prof_cursor_string(&cursor);
    size_t size = strlen(name) + 1;

    prof_cursor_take(&cursor, -size % 4);
    uint32_t checksum = prof_cursor_u32(&cursor);
    if (!cursor.failed && size <= sizeof(link->name) && strchr(name, '/') == NULL) {
        memcpy(link->name, name, size);
        link->checksum = checksum;
    }
    prof_free(section.data);
}

static void read_code(reading *state, const prof_elf *elf)
{
    prof_symbol_table dynamic = prof_symbol_table_dynamic(elf);

    prof_symbol_table_offer(&dynamic, state->lookup);
    prof_offer_plt(elf, &dynamic, state->lookup);
    prof_symbol_table_free(&dynamic);
    if (!prof_lookup_all_named(state->lookup)) {
        prof_offer_mini_debug(elf, state->lookup);
    }
    prof_find_function_starts(elf, state->lookup);
    read_debug_link(elf, &state->link);
    state->report.has_code = true;
}

/* Reads an object that is known to be the right build. False if it changed meanwhile. */
static bool read_verified(reading *state, const prof_elf *elf)
{
    state->report.has_symtab |= prof_offer_symtab(elf, state->lookup);
    if (!state->report.has_code && prof_elf_has_code(elf)) {
        read_code(state, elf);
    }
    if (state->options->with_lines && !state->has_lines) {
        prof_lines_result result = prof_find_lines(elf, state->lookup, state->deadline);

        state->has_lines = result != PROF_LINES_ABSENT;
        state->report.lines_over_budget = result == PROF_LINES_OVER_BUDGET;
    }
    if (prof_elf_changed(elf)) {
        prof_lookup_reset(state->lookup);
        state->report.has_code = state->report.has_symtab = state->has_lines = false;
        state->link.name[0] = '\0';
        return false;
    }
    return true;
}

static bool is_older_than_server(const reading *state, const prof_elf *elf)
{
    int64_t started = state->options->server_started_unix_ns;
    struct timespec changed = elf->status.st_ctim;

    return changed.tv_sec != started / PROF_SECOND ? changed.tv_sec < started / PROF_SECOND
                                                   : changed.tv_nsec < started % PROF_SECOND;
}

/* Returns a file_error. A running program cannot be written to, so its age does not matter. */
static int read_binary(reading *state, const char *path, bool is_running)
{
    const prof_object_identity *identity = &state->object->identity;
    prof_elf elf;

    if (!prof_elf_open(&elf, path, &state->report.out_of_memory)) {
        return errno == ENOENT || errno == ENOEXEC ? PROF_FILE_REPLACED : errno;
    }
    bool read =
        (identity->build_id_length > 0 || is_running || is_older_than_server(state, &elf)) &&
        prof_elf_matches(&elf, identity) && read_verified(state, &elf);
    prof_elf_close(&elf);
    return read ? 0 : PROF_FILE_REPLACED;
}

static bool is_debug_file_of_object(const reading *state, const prof_elf *elf)
{
    if (state->object->identity.build_id_length > 0) {
        return prof_elf_matches(elf, &state->object->identity);
    }
    return state->link.name[0] != '\0' && prof_elf_has_checksum(elf, state->link.checksum);
}

static bool is_complete(const reading *state)
{
    return prof_lookup_all_named(state->lookup) &&
           (state->has_lines || !state->options->with_lines);
}

static void read_debug_files(reading *state)
{
    prof_buffer paths = {0};

    if (is_complete(state)) {
        return;
    }
    prof_list_debug_files(state->object, &state->link, state->options->symbol_path, &paths);
    state->report.out_of_memory |= paths.failed;
    for (size_t at = 0; !paths.failed && at < paths.length && !is_complete(state);
         at += strlen(paths.data + at) + 1) {
        prof_elf elf;

        if (prof_elf_open(&elf, paths.data + at, &state->report.out_of_memory)) {
            if (is_debug_file_of_object(state, &elf)) {
                read_verified(state, &elf);
            }
            prof_elf_close(&elf);
        }
    }
    prof_buffer_free(&paths);
}

static void read_loaded(reading *state)
{
    prof_elf elf;

    if (prof_loaded_open(&elf, &state->object->identity, &state->report.out_of_memory)) {
        read_verified(state, &elf);
        prof_elf_close(&elf);
    }
}

prof_sources_report prof_read_sources(const prof_object *object, const prof_symbol_options *options,
                                      int64_t deadline, prof_lookup *lookup)
{
    reading state = {.object = object, .options = options, .deadline = deadline, .lookup = lookup};

    if (strcmp(object->raw_path, "[vdso]") != 0) {
        state.report.file_error = read_binary(&state, object->raw_path, false);
    }
    if (!state.report.has_code && object->identity.is_main) {
        read_binary(&state, "/proc/self/exe", true);
    }
    read_debug_files(&state);
    /* Last, because a copy in a file also has stubs, a debug link and MiniDebugInfo. */
    if (!state.report.has_code && !prof_lookup_all_named(lookup)) {
        read_loaded(&state);
    }
    return state.report;
}
