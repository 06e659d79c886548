#include "symbols/lua_names.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "symbols/elf_file.h"

#define LARGEST_FILE (4 << 20)
#define LONGEST_NAME 120
#define BLANKS " \t"
#define WORD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* Steps over `token` and the blanks after it, if it comes next. */
static bool accept(const char **at, const char *token)
{
    size_t length = strlen(token);
    bool is_word = strspn(token, WORD_CHARACTERS) > 0;

    if (strncmp(*at, token, length) != 0 || (is_word && strspn(*at, WORD_CHARACTERS) != length)) {
        return false;
    }
    *at += length + strspn(*at + length, BLANKS);
    return true;
}

/*
 * Finds NAME in a `line` that starts "[local] function NAME(" or "[local] NAME = function(".
 * Nothing else is taken, so no string, comment or value can show.
 */
static bool find_name(const char *line, char name[LONGEST_NAME + 1])
{
    const char *at = line + strspn(line, BLANKS);

    accept(&at, "local");
    bool is_statement = accept(&at, "function");
    size_t length = strspn(at, WORD_CHARACTERS ".:");
    if (length == 0 || length > LONGEST_NAME) {
        return false;
    }
    snprintf(name, LONGEST_NAME + 1, "%.*s", (int)length, at);
    at += length + strspn(at + length, BLANKS);
    if (!(is_statement || (accept(&at, "=") && accept(&at, "function"))) || !accept(&at, "(")) {
        return false;
    }
    /* Two functions that start on one line cannot be told apart. */
    while (*at != '\0' && !accept(&at, "--")) {
        if (accept(&at, "function")) {
            return false;
        }
        size_t word = strspn(at, WORD_CHARACTERS);
        at += word > 0 ? word : 1;
    }
    return true;
}

static bool needs_name(const prof_function *function)
{
    const char *extension = strrchr(function->file, '.');

    return function->raw_file != NULL && strcmp(function->object_name, "lua") == 0 &&
           function->linker_name[0] == '\0' && function->first_line > 0 && extension != NULL &&
           strcmp(extension, ".lua") == 0;
}

static int by_place(const void *left, const void *right)
{
    const prof_function *a = *(const prof_function *const *)left;
    const prof_function *b = *(const prof_function *const *)right;
    int order = strcmp(a->raw_file, b->raw_file);

    return order != 0 ? order : (a->first_line > b->first_line) - (a->first_line < b->first_line);
}

static bool is_newer(const struct stat *status, int64_t unix_ns)
{
    return status->st_ctim.tv_sec * PROF_SECOND + status->st_ctim.tv_nsec > unix_ns;
}

/* A rollback points a link at files that are old, but are not those that were loaded. */
static bool has_newer_link(const char *path, int64_t unix_ns)
{
    char part[PATH_MAX];
    struct stat status;

    for (const char *end = path; *end != '\0';) {
        end = strchrnul(end + 1, '/');
        snprintf(part, sizeof(part), "%.*s", (int)(end - path), path);
        if (lstat(part, &status) == 0 && S_ISLNK(status.st_mode) && is_newer(&status, unix_ns)) {
            return true;
        }
    }
    return false;
}

/* Leaves `text` empty if the file cannot be read. False if it has changed. */
static bool read_source(const char *path, int64_t loaded_unix_ns, prof_buffer *text)
{
    struct stat status;
    int descriptor = prof_open_regular(path, &status);

    prof_buffer_truncate(text, 0);
    if (descriptor < 0) {
        return true;
    }
    bool is_unchanged = !is_newer(&status, loaded_unix_ns) && !has_newer_link(path, loaded_unix_ns);
    size_t size = is_unchanged && status.st_size <= LARGEST_FILE ? (size_t)status.st_size : 0;
    char *bytes = size > 0 ? prof_buffer_extend(text, size) : NULL;

    if (bytes != NULL && read(descriptor, bytes, size) != (ssize_t)size) {
        prof_buffer_truncate(text, 0);
    }
    close(descriptor);
    return is_unchanged;
}

/* Ends the line at `*rest` and returns it. Lua counts \n, \r, \r\n and \n\r as one break each. */
static const char *take_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    bool is_pair = end[0] != '\0' && end[1] != end[0] && (end[1] == '\r' || end[1] == '\n');

    *rest = end[0] != '\0' ? end + 1 + is_pair : NULL;
    *end = '\0';
    return line;
}

/* `functions` are those of one file, in order. */
static void name_from(prof_profile *profile, char *rest, prof_function **functions, size_t count)
{
    char name[LONGEST_NAME + 1];

    for (uint32_t number = 1; rest != NULL && count > 0; number++) {
        const char *line = take_line(&rest);

        if (number == (*functions)->first_line) {
            if (find_name(line, name)) {
                prof_profile_name_script(profile, *functions, name);
            }
            functions++;
            count--;
        }
    }
}

bool prof_name_lua_functions(prof_profile *profile, int64_t loaded_unix_ns)
{
    prof_function **wanted = prof_alloc(profile->functions.count, sizeof(void *));
    prof_buffer text = {0};
    const char *changed = NULL;
    size_t changed_count = 0;
    size_t count = 0;

    if (wanted == NULL) {
        return false;
    }
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        wanted[count] = prof_profile_function(profile, i);
        count += needs_name(wanted[count]);
    }
    qsort(wanted, count, sizeof(void *), by_place);
    for (size_t first = 0, end = 0; first < count && !text.failed; first = end) {
        while (end < count && wanted[end]->raw_file == wanted[first]->raw_file) {
            end++;
        }
        if (!read_source(wanted[first]->raw_file, loaded_unix_ns, &text)) {
            changed = wanted[first]->file;
            changed_count++;
        }
        name_from(profile, text.data, wanted + first, end - first);
    }
    if (changed != NULL) {
        prof_profile_note(profile,
                          "Lua functions in %s%s show only their line: the code that ran may be "
                          "older than the file. Reload the server and capture again.",
                          changed, changed_count > 1 ? " and other changed files" : "");
    }
    bool failed = text.failed;
    prof_buffer_free(&text);
    prof_free(wanted);
    return !failed;
}
