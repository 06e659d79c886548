#include "stats/cgroup.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"

#define LONGEST_LINE 1024

typedef struct {
    const char *controller;
    char path[LONGEST_LINE];
    prof_cgroup *found;
} search;

/* Visits a file's lines until `visit` returns true. Overlong ones are no cgroup's, and skipped. */
static bool find_line(const char *name, bool (*visit)(search *, char *), search *with)
{
    int file = prof_proc_open(0, 0, name);
    char block[1024];
    char line[LONGEST_LINE];
    size_t length = 0;
    bool is_found = false;
    ssize_t size;

    if (file < 0) {
        return false;
    }
    while (!is_found && (size = read(file, block, sizeof(block))) > 0) {
        for (ssize_t i = 0; i < size && !is_found; i++) {
            if (block[i] != '\n' && length < sizeof(line)) {
                line[length++] = block[i];
            } else if (block[i] == '\n') {
                if (length < sizeof(line)) {
                    line[length] = '\0';
                    is_found = visit(with, line);
                }
                length = 0;
            }
        }
    }
    close(file);
    return is_found;
}

static bool lists(char *items, const char *wanted)
{
    while (items != NULL) {
        if (strcmp(strsep(&items, ","), wanted) == 0) {
            return true;
        }
    }
    return false;
}

/* "ID:CONTROLLERS:PATH". Version 2 names no controllers, and has those that version 1 has not. */
static bool visit_membership(search *with, char *line)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (line == NULL) {
        return false;
    }
    bool is_version_2 = controllers[0] == '\0';
    if (!is_version_2 && !lists(controllers, with->controller)) {
        return false;
    }
    with->found->version = is_version_2 ? 2 : 1;
    memcpy(with->path, line, strlen(line) + 1);
    return !is_version_2;
}

/* mountinfo spells spaces and backslashes as \040 and \134. */
static char *unescape(char *text)
{
    char *out = text;

    for (const char *in = text; *in != '\0'; in++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return text;
}

/* A container may have only part of the tree mounted: the part below `root`. */
static bool open_below(search *with, const char *root, const char *mount_point)
{
    size_t skipped = strcmp(root, "/") != 0 ? strlen(root) : 0;

    if (strncmp(with->path, root, skipped) != 0 ||
        (with->path[skipped] != '/' && with->path[skipped] != '\0') ||
        strstr(with->path + skipped, "/..") != NULL) {
        return false;
    }
    const char *below = with->path + skipped + (with->path[skipped] == '/');
    int mount = open(mount_point, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (mount < 0) {
        return false;
    }
    with->found->directory =
        openat(mount, below[0] != '\0' ? below : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    close(mount);
    with->found->depth = below[0] != '\0';
    for (; *below != '\0'; below++) {
        with->found->depth += *below == '/';
    }
    return with->found->directory >= 0;
}

/* "ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS" */
static bool visit_mount(search *with, char *line)
{
    char *tail = strstr(line, with->found->version == 1 ? " - cgroup " : " - cgroup2 ");
    char *fields[5];

    if (tail == NULL ||
        (with->found->version == 1 && !lists(strrchr(tail, ' ') + 1, with->controller))) {
        return false;
    }
    for (size_t i = 0; i < 5; i++) {
        if ((fields[i] = strsep(&line, " ")) == NULL) {
            return false;
        }
    }
    return open_below(with, unescape(fields[3]), unescape(fields[4]));
}

bool prof_cgroup_open(const char *controller, prof_cgroup *cgroup)
{
    search with = {.controller = controller, .found = cgroup};

    *cgroup = (prof_cgroup){.directory = -1};
    find_line("cgroup", visit_membership, &with);
    return cgroup->version != 0 && find_line("mountinfo", visit_mount, &with);
}

bool prof_cgroup_ascend(prof_cgroup *cgroup)
{
    int child = cgroup->directory;

    cgroup->directory =
        cgroup->depth-- > 0 ? openat(child, "..", O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    close(child);
    return cgroup->directory >= 0;
}

bool prof_cgroup_read(const prof_cgroup *cgroup, const char *name, char *text, size_t size)
{
    return prof_read_and_close(openat(cgroup->directory, name, O_RDONLY | O_CLOEXEC), text, size);
}

/* A cgroup namespace shows any cgroup as "/", so it takes a file to tell. */
bool prof_cgroup_is_root(const prof_cgroup *cgroup)
{
    return cgroup->version == 1 ? faccessat(cgroup->directory, "release_agent", F_OK, 0) == 0
                                : faccessat(cgroup->directory, "cgroup.events", F_OK, 0) != 0;
}
