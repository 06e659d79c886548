/*
 * Two elements: the names, a line each, and a list of integers. A stack lists each of its functions
 * once, outermost first, as: how many it shares with the stack before, how many follow, those,
 * its weight, and its weight in the base.
 */
#include "render/svg_search.h"

#include <string.h>

#include "base/memory.h"
#include "profile/paths.h"
#include "render/flame.h"
#include "web/page.h"

typedef struct {
    uint32_t name;       /* its line, from 1; 0 until it has one */
    uint32_t last_stack; /* in which it was seen, from 1 */
} function_use;

typedef struct {
    const prof_profile *profile;
    prof_paths paths;
    function_use *uses;
    uint32_t name_count;
    prof_buffer names;
    uint32_t stack[PROF_MAX_DEPTH + PROF_MAX_GROUPS]; /* the last one's lines */
    uint32_t length;
} search_index;

static uint32_t line_of(search_index *index, uint32_t function)
{
    function_use *use = &index->uses[function];

    if (use->name == 0) {
        const char *name = prof_profile_function(index->profile, function)->name;
        prof_page_escape(&index->names, name, strlen(name));
        prof_buffer_putc(&index->names, '\n');
        use->name = ++index->name_count;
    }
    return use->name - 1;
}

static void put_stack(prof_buffer *out, search_index *index, uint32_t number)
{
    const prof_path *path = &index->paths.items[number];
    uint32_t shared = 0;
    uint32_t length = 0;

    for (uint32_t depth = 0; depth < path->length; depth++) {
        uint32_t function = prof_path_function(&index->paths, path, depth);
        if (index->uses[function].last_stack != number + 1) {
            uint32_t line = line_of(index, function);
            index->uses[function].last_stack = number + 1;
            shared += shared == length && length < index->length && index->stack[length] == line;
            index->stack[length++] = line;
        }
    }
    index->length = length;
    prof_flame_put_integer(out, shared);
    prof_flame_put_integer(out, length - shared);
    for (uint32_t i = shared; i < length; i++) {
        prof_flame_put_integer(out, index->stack[i]);
    }
    prof_flame_put_integer(out, path->weight);
    prof_flame_put_integer(out, path->base_weight);
}

void prof_svg_put_search_index(prof_buffer *out, prof_profile *profile, const prof_view *view)
{
    search_index index = {.profile = profile};
    prof_view from_root = *view;

    from_root.reverse = false; /* stacks share their outer frames */
    if (prof_paths_build(&index.paths, profile, &from_root)) {
        index.uses = prof_alloc(profile->functions.count, sizeof(*index.uses));
    }
    prof_buffer_puts(out, "<metadata id=\"stacks\">");
    for (uint32_t i = 0; index.uses != NULL && i < index.paths.count; i++) {
        put_stack(out, &index, i);
    }
    prof_buffer_puts(out, "</metadata>\n<metadata id=\"names\">");
    prof_buffer_puts(out, prof_buffer_text(&index.names));
    prof_buffer_puts(out, "</metadata>\n");
    out->failed |= index.uses == NULL || index.names.failed;
    prof_buffer_free(&index.names);
    prof_free(index.uses);
    prof_paths_free(&index.paths);
}
