/* One line a stack, as flamegraph.pl and speedscope read it. */
#include <inttypes.h>
#include <string.h>

#include "profile/paths.h"
#include "render/packed.h"
#include "render/render.h"

/* The format has no escapes, so a semicolon is spelled like any other byte that cannot be shown. */
static void write_name(prof_buffer *out, const char *name)
{
    for (const char *semicolon; (semicolon = strchr(name, ';')) != NULL; name = semicolon + 1) {
        prof_buffer_append(out, name, (size_t)(semicolon - name));
        prof_buffer_puts(out, "\\x3b");
    }
    prof_buffer_puts(out, name);
}

/* Sorted lines mostly begin as the one before does, so that much is kept. */
typedef struct {
    prof_buffer text;
    size_t ends[PROF_MAX_DEPTH + PROF_MAX_GROUPS + 1]; /* of its first so many frames */
} line;

static void spell(line *stack, const prof_profile *profile, const prof_paths *paths,
                  const prof_path *path)
{
    uint32_t depth = path > paths->items ? prof_paths_shared(paths, path - 1, path) : 0;

    prof_buffer_truncate(&stack->text, stack->ends[depth]);
    for (; depth < path->length; depth++) {
        uint32_t function = prof_path_function(paths, path, depth);
        if (depth > 0) {
            prof_buffer_putc(&stack->text, ';');
        }
        write_name(&stack->text, prof_profile_function(profile, function)->name);
        stack->ends[depth + 1] = stack->text.length;
    }
}

bool prof_render_collapsed(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    prof_paths paths;
    line stack = {0};
    bool built = prof_paths_build(&paths, profile, view);

    for (size_t i = 0; built && i < paths.count; i++) {
        const prof_path *path = &paths.items[i];

        spell(&stack, profile, &paths, path);
        prof_buffer_append(out, stack.text.data, stack.text.length);
        if (profile->base_id != 0) {
            prof_buffer_printf(out, " %" PRId64, path->base_weight);
        }
        prof_buffer_printf(out, " %" PRId64 "\n", path->weight);
        prof_pack(view->packed, out);
    }
    out->failed |= stack.text.failed;
    prof_buffer_free(&stack.text);
    prof_paths_free(&paths);
    return built && !out->failed;
}
