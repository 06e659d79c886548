/* prof_cause_name: a stack's states from the root, and then where its script stands. */
#include <string.h>

#include "base/text.h"
#include "capture/durations.h"
#include "profile/latency.h"
#include "profile/script_lines.h"

#define WAIT_PREFIX "[wait: "

static void add_step(prof_buffer *name, const char *step)
{
    prof_buffer_printf(name, "%s%s", name->length > 0 ? ", " : "", step);
}

/* A state that the adapter has named already says what a socket is waited on for. */
static void add_wait(prof_buffer *name, const char *leaf)
{
    bool has_kind = strncmp(leaf, WAIT_PREFIX, strlen(WAIT_PREFIX)) == 0;

    if (name->length > 0 && has_kind && strstr(leaf, "socket") != NULL) {
        return;
    }
    add_step(name, PROF_STATE_BLOCKED);
    if (has_kind) {
        leaf += strlen(WAIT_PREFIX);
        prof_buffer_printf(name, ": %.*s", (int)strcspn(leaf, "]"), leaf);
    }
}

static void add_script_line(prof_buffer *name, const prof_profile *profile, const uint32_t *sites,
                            uint32_t depth)
{
    uint32_t place = prof_find_own_script(profile, sites, depth);

    if (place < depth) {
        const char *path = prof_site_function(profile, sites[place])->file;
        const char *file =
            strchr(path, '(') != NULL ? prof_short_path(path) : prof_text_file_name(path);
        uint32_t line = prof_profile_site(profile, sites[place])->line;

        prof_buffer_printf(name, line != 0 ? " (%s:%u)" : " (%s)", file, line);
    }
}

const char *prof_cause_name(prof_profile *profile, const uint32_t *sites, uint32_t depth)
{
    prof_buffer name = {0};
    bool is_on_cpu = false;

    for (uint32_t i = depth; i-- > 0 && !is_on_cpu;) {
        const prof_function *function = prof_site_function(profile, sites[i]);
        bool is_gap = function->naming == PROF_NAMED_BY_MARKER && function->name[0] == '[';

        if (is_gap && name.length == 0) {
            add_step(&name, function->name);
        }
        if (is_gap || function->naming == PROF_NAMED_BY_SCRIPT) {
            break;
        }
        if (strcmp(function->name, PROF_STATE_BLOCKED) == 0) {
            add_wait(&name, prof_site_function(profile, sites[0])->name);
            break;
        }
        add_step(&name, function->name);
        is_on_cpu = strcmp(function->name, PROF_STATE_ON_CPU) == 0;
    }
    /* Running code is on many lines, which would split one cause into dozens. */
    if (!is_on_cpu) {
        add_script_line(&name, profile, sites, depth);
    }
    const char *text = prof_profile_text(profile, prof_buffer_text(&name));
    profile->scratch.failed |= name.failed;
    prof_buffer_free(&name);
    return text;
}
