#include "symbols/debug_files.h"

#include <limits.h>
#include <stdlib.h>

#include "base/text.h"

#define SYSTEM_DEBUG "/usr/lib/debug"

typedef struct {
    prof_buffer *paths;
    const char *build_id;
    const char *link;
    const char *loaded_name; /* "libz.so.1" */
    const char *real_name;   /* "libz.so.1.2.13" */
    const char *folder;
} search;

static void add(const search *wanted, const char *format, ...) PROF_PRINTF(2);

static void add(const search *wanted, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    prof_buffer_vprintf(wanted->paths, format, arguments);
    va_end(arguments);
    prof_buffer_putc(wanted->paths, '\0');
}

/* A folder laid out as /usr/lib/debug is. */
static void add_debug_tree(const search *wanted, const char *root, const char *below)
{
    if (wanted->build_id[0] != '\0') {
        add(wanted, "%s%s/.build-id/%.2s/%s.debug", root, below, wanted->build_id,
            wanted->build_id + 2);
    }
    if (wanted->link[0] != '\0') {
        add(wanted, "%s%s%s/%s", root, below, wanted->folder, wanted->link);
    }
}

static void add_debuginfod_cache(const search *wanted, const char *root, const char *below)
{
    if (wanted->build_id[0] != '\0' && root != NULL && root[0] != '\0') {
        add(wanted, "%s%s/%s/debuginfo", root, below, wanted->build_id);
        add(wanted, "%s%s/%s/executable", root, below, wanted->build_id);
    }
}

static void add_named(const search *wanted, const char *root, const char *name)
{
    add(wanted, "%s/%s.debug", root, name);
    add(wanted, "%s/%s", root, name);
    add(wanted, "%s%s/%s", root, wanted->folder, name);
}

static void add_symbol_path(const search *wanted, const char *root)
{
    add_debug_tree(wanted, root, "");
    add_debug_tree(wanted, root, SYSTEM_DEBUG);
    add_debuginfod_cache(wanted, root, "");
    add_debuginfod_cache(wanted, root, "/buildid");
    if (wanted->link[0] != '\0') {
        add(wanted, "%s/%s", root, wanted->link);
    }
    add_named(wanted, root, wanted->loaded_name);
    if (strcmp(wanted->real_name, wanted->loaded_name) != 0) {
        add_named(wanted, root, wanted->real_name);
    }
}

void prof_list_debug_files(const prof_object *object, const prof_debug_link *link,
                           const char *symbol_path, prof_buffer *paths)
{
    char real[PATH_MAX];
    const char *path =
        object->raw_path[0] == '/' && realpath(object->raw_path, real) ? real : object->raw_path;
    const char *real_name = prof_text_file_name(path);
    prof_buffer folder = {0};

    prof_buffer_append(&folder, path, real_name > path ? (size_t)(real_name - path - 1) : 0);
    search wanted = {
        .paths = paths,
        .build_id = object->build_id,
        .link = link->name,
        .loaded_name = prof_text_file_name(object->raw_path),
        .real_name = real_name,
        .folder = prof_buffer_text(&folder),
    };

    if (symbol_path != NULL && symbol_path[0] != '\0') {
        add_symbol_path(&wanted, symbol_path);
    }
    add_debug_tree(&wanted, SYSTEM_DEBUG, "");
    if (link->name[0] != '\0') {
        add(&wanted, "%s/%s", wanted.folder, link->name);
        add(&wanted, "%s/.debug/%s", wanted.folder, link->name);
    }
    add_debuginfod_cache(&wanted, getenv("DEBUGINFOD_CACHE_PATH"), "");
    add_debuginfod_cache(&wanted, getenv("XDG_CACHE_HOME"), "/debuginfod_client");
    add_debuginfod_cache(&wanted, getenv("HOME"), "/.cache/debuginfod_client");
    add_debuginfod_cache(&wanted, getenv("HOME"), "/.debuginfod_client_cache");
    paths->failed |= folder.failed;
    prof_buffer_free(&folder);
}
