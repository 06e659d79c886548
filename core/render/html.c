/*
 * The viewer: one page with the profile inside it, which web/viewer/profile.js reads.
 *
 * Names are JSON, and the bulk is lists of integers.
 */
#include <string.h>

#include "base/json.h"
#include "profile/paths.h"
#include "profile/tags.h"
#include "render/flame.h"
#include "render/render.h"
#include "web/assets.h"
#include "web/page.h"

typedef struct {
    prof_profile *profile;
    const prof_view *view;
    prof_flame flame;
    prof_map functions; /* the profile's index of each one that is used */
    prof_map labels;    /* of prof_labels keys */
    uint32_t node_count;
    uint32_t open_nodes[PROF_MAX_DEPTH + 1]; /* the last stack's, by depth, numbered from 1 */
    prof_buffer node_list;
    prof_buffer sample_list;
} viewer;

/*
 * Stacks share their common start, and in sorted order the one before has the longest. Returns the
 * number of the leaf's node. A node is listed as: distance to parent, function.
 */
static uint32_t add_stack(viewer *page, const prof_paths *paths, const prof_path *path)
{
    uint32_t shared = path > paths->items ? prof_paths_shared(paths, path - 1, path) : 0;

    for (uint32_t depth = shared; depth < path->length; depth++) {
        uint32_t function = prof_path_function(paths, path, depth);

        page->open_nodes[depth + 1] = ++page->node_count;
        prof_flame_put_integer(&page->node_list, page->node_count - page->open_nodes[depth]);
        prof_flame_put_integer(&page->node_list,
                               prof_map_put(&page->functions, &function, sizeof(function), NULL));
    }
    return page->open_nodes[path->length];
}

/* A sample is listed as: node, labels, weight, weight in the base. */
static bool add_samples(viewer *page)
{
    /* The viewer groups and reverses by itself. */
    prof_view plain = {.by_count = page->view->by_count};
    prof_paths paths;
    bool built = prof_paths_build_unmerged(&paths, page->profile, &plain);

    for (size_t i = 0; built && i < paths.count; i++) {
        const prof_path *path = &paths.items[i];
        const prof_labels *labels = &prof_profile_sample(page->profile, path->sample)->labels;

        prof_flame_put_integer(&page->sample_list, add_stack(page, &paths, path));
        prof_flame_put_integer(&page->sample_list,
                               prof_map_put(&page->labels, labels, sizeof(*labels), NULL));
        prof_flame_put_integer(&page->sample_list, path->weight);
        prof_flame_put_integer(&page->sample_list, path->base_weight);
    }
    prof_paths_free(&paths);
    return built && !page->functions.failed && !page->labels.failed && !page->node_list.failed &&
           !page->sample_list.failed;
}

static void describe_functions(const viewer *page, prof_json root)
{
    prof_json libraries = prof_json_array(root, "libraries");
    prof_json names = prof_json_array(root, "names");
    prof_buffer ranks = {0};
    prof_buffer kinds = {0};

    for (uint32_t i = 0; i < page->flame.libraries.count; i++) {
        prof_json library = prof_json_object(libraries, NULL);
        prof_json_text(library, "name", prof_flame_ranked(&page->flame, i)->name);
        prof_json_integer(library, "colour", prof_flame_ranked(&page->flame, i)->colour);
    }
    for (uint32_t i = 0; i < page->functions.count; i++) {
        const uint32_t *index = prof_map_key(&page->functions, i);
        const prof_function *function = prof_profile_function(page->profile, *index);
        const prof_flame_library *library = prof_flame_library_of(&page->flame, function);

        prof_json_text(names, NULL, function->name);
        prof_flame_put_integer(&ranks, library != NULL ? (int64_t)library->rank : -1);
        prof_flame_put_integer(&kinds, prof_frames_kind_of(function));
    }
    prof_json_text(root, "libraryOfName", prof_buffer_text(&ranks));
    prof_json_text(root, "kindOfName", page->profile->has_scripts ? prof_buffer_text(&kinds) : "");
    root.out->failed |= ranks.failed || kinds.failed;
    prof_buffer_free(&kinds);
    prof_buffer_free(&ranks);
}

static void describe_labels(const viewer *page, prof_json root)
{
    prof_json list = prof_json_array(root, "labels");

    for (uint32_t i = 0; i < page->labels.count; i++) {
        prof_json labels = prof_json_object(list, NULL);
        for (prof_group group = 0; group < PROF_GROUP_END; group++) {
            prof_json_text(labels, prof_group_names[group],
                           prof_label_text(page->profile, prof_map_key(&page->labels, i), group));
        }
        const char *tags = ((const prof_labels *)prof_map_key(&page->labels, i))->tags;
        for (prof_tag_pair tag; prof_tags_next(page->profile, &tags, &tag);) {
            prof_json_text(labels, tag.name, tag.value);
        }
    }
}

static bool describe(const viewer *page, prof_buffer *out)
{
    const prof_profile *profile = page->profile;
    prof_json root = prof_json_begin(out);
    prof_json notes = prof_json_array(root, "notes");
    prof_json groups = prof_json_array(root, "groups");

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        prof_json_text(notes, NULL, PROF_ITEMS(&profile->notes, const char *)[i]);
    }
    for (size_t i = 0; i < page->view->group_count; i++) {
        prof_json_text(groups, NULL, prof_group_name(page->view, page->view->groups[i]));
    }
    prof_json_text(root, "permalink", page->view->permalink != NULL ? page->view->permalink : "");
    prof_json_text(root, "title", page->flame.title);
    prof_json_text(root, "summary", page->flame.summary);
    prof_json_text(root, "unit", prof_unit_name(prof_view_unit(page->view, profile)));
    prof_json_bool(root, "difference", profile->base_id != 0);
    prof_json noise = prof_json_array(root, "noise");
    prof_json_decimal(noise, NULL, profile->noise.after, 6);
    prof_json_decimal(noise, NULL, profile->noise.before, 6);
    prof_json_bool(root, "reverse", page->view->reverse);
    prof_json_integer(root, "markerColour", PROF_FLAME_MARKER_COLOUR);
    describe_functions(page, root);
    describe_labels(page, root);
    return prof_json_finish(root) && !prof_profile_failed(profile);
}

static void put_data(const viewer *page, const char *json, prof_buffer *out)
{
    prof_buffer_puts(out, "<script type=\"application/json\">");
    prof_page_escape_json(out, json);
    prof_buffer_puts(out, "</script>\n<script type=\"text/plain\">");
    prof_buffer_puts(out, prof_buffer_text(&page->node_list));
    prof_buffer_puts(out, "</script>\n<script type=\"text/plain\">");
    prof_buffer_puts(out, prof_buffer_text(&page->sample_list));
    prof_buffer_puts(out, "</script>\n");
}

bool prof_render_viewer_data(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    viewer page = {.profile = profile, .view = view};
    prof_buffer json = {0};
    bool built =
        prof_flame_init(&page.flame, profile, view) && add_samples(&page) && describe(&page, &json);

    if (built) {
        put_data(&page, prof_buffer_text(&json), out);
    }
    prof_buffer_free(&json);
    prof_buffer_free(&page.node_list);
    prof_buffer_free(&page.sample_list);
    prof_map_free(&page.functions);
    prof_map_free(&page.labels);
    prof_flame_free(&page.flame);
    return built && !out->failed;
}

bool prof_render_html(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    prof_buffer data = {0};
    bool built = prof_render_viewer_data(profile, view, &data);
    const prof_page_slot slots[] = {
        {"style", prof_viewer_style},
        {"viewer", prof_viewer_body},
        {"profile", prof_buffer_text(&data)},
        {"script", prof_viewer_script},
        {0},
    };

    if (built) {
        prof_page_fill(out, prof_viewer_page, slots);
    }
    prof_buffer_free(&data);
    return built && !out->failed;
}
