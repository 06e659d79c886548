/* One line a stack, as flamegraph.pl and speedscope read it. */
#include <inttypes.h>
#include <string.h>

#include "profile/paths.h"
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

bool prof_render_collapsed(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    prof_paths paths;
    bool built = prof_paths_build(&paths, profile, view);

    for (size_t i = 0; built && i < paths.count; i++) {
        const prof_path *path = &paths.items[i];
        for (uint32_t depth = 0; depth < path->length; depth++) {
            uint32_t function = prof_path_function(&paths, path, depth);
            write_name(out, prof_profile_function(profile, function)->name);
            prof_buffer_putc(out, depth + 1 < path->length ? ';' : ' ');
        }
        if (profile->base_id != 0) {
            prof_buffer_printf(out, "%" PRId64 " ", path->base_weight);
        }
        prof_buffer_printf(out, "%" PRId64 "\n", path->weight);
    }
    prof_paths_free(&paths);
    return built && !out->failed;
}
