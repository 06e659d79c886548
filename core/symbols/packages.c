#include "symbols/packages.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "symbols/elf_file.h"

#define MAX_LIST_SIZE (256 * 1024) /* longer lists are of headers, fonts and documents */

/* These only decide which lists are read first. Most packages are called after their file. */
static const struct {
    const char *file;
    const char *package;
} LIKELY[] = {
    {"libc.", "libc6"},       {"libm.", "libc6"},
    {"ld-linux", "libc6"},    {"libcrypto.", "libssl"},
    {"libz.", "zlib1g"},      {"mod_", "apache2-bin"},
    {"mod_", "libapache2-"},  {"libphp", "libapache2-mod-php"},
    {"ngx_", "libnginx-mod"}, {"ngx_", "nginx-module"},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_likely(const char *list, const char *file)
{
    for (size_t i = 0; i < PROF_COUNT_OF(LIKELY); i++) {
        if (starts_with(file, LIKELY[i].file)) {
            if (starts_with(list, LIKELY[i].package)) {
                return true;
            }
        }
    }
    size_t stem = strcspn(file, ".-_");
    return stem > strlen("libc") && strncmp(list, file, stem) == 0;
}

static bool has_line(const char *text, const char *path)
{
    size_t length = strlen(path);

    for (const char *found = text; (found = strstr(found, path)) != NULL; found++) {
        if ((found == text || found[-1] == '\n') && found[length] == '\n') {
            return true;
        }
    }
    return false;
}

/* `text` has room for MAX_LIST_SIZE bytes and a NUL. */
static bool list_holds(const char *lists, const char *list, const char *path, char *text)
{
    char list_path[PATH_MAX];
    struct stat status;

    snprintf(list_path, sizeof(list_path), "%s/%s", lists, list);
    int descriptor = prof_open_regular(list_path, &status);
    if (descriptor < 0) {
        return false;
    }
    ssize_t size = status.st_size <= MAX_LIST_SIZE ? read(descriptor, text, MAX_LIST_SIZE) : 0;
    close(descriptor);
    text[size > 0 ? size : 0] = '\0';

    /* With a merged /usr, dpkg may still list /usr/lib/x as /lib/x. */
    return has_line(text, path) ||
           (starts_with(path, "/usr/") && has_line(text, path + strlen("/usr")));
}

static bool is_list(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix != NULL && strcmp(suffix, ".list") == 0;
}

static bool search(const char *lists, const char *path, bool likely, int64_t deadline, char *text,
                   prof_buffer *name)
{
    DIR *folder = opendir(lists);
    bool found = false;

    if (folder == NULL) {
        return false;
    }
    for (struct dirent *entry; !found && (entry = readdir(folder)) != NULL;) {
        const char *list = entry->d_name;

        if (!is_list(list) || is_likely(list, prof_text_file_name(path)) != likely) {
            continue;
        }
        if (prof_now() >= deadline) {
            break;
        }
        found = list_holds(lists, list, path, text);
        if (found) { /* NAME.list or NAME:ARCHITECTURE.list */
            const char *end = strchr(list, ':') != NULL ? strchr(list, ':') : strrchr(list, '.');
            prof_buffer_append(name, list, (size_t)(end - list));
        }
    }
    closedir(folder);
    return found;
}

bool prof_find_package(const char *lists, const char *path, int64_t deadline, prof_buffer *name)
{
    char real[PATH_MAX];

    /* The link that was loaded can belong to another package than the file does. */
    if (realpath(path, real) == NULL || starts_with(real, "/usr/local/")) {
        return false;
    }
    char *text = prof_alloc(MAX_LIST_SIZE + 1, 1);
    name->failed |= text == NULL;
    bool found = text != NULL && (search(lists, real, true, PROF_NEVER, text, name) ||
                                  search(lists, real, false, deadline, text, name));
    prof_free(text);
    return found;
}
