/*
 * A flame graph as one SVG, root at the top. It is complete without script, which only adds zoom
 * and search. In a difference a frame is as wide as both captures together, so that code that has
 * gone still shows.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "profile/tree.h"
#include "render/flame.h"
#include "render/quantity.h"
#include "render/render.h"
#include "render/svg_search.h"
#include "web/assets.h"
#include "web/page.h"

/* In pixels. The files in web/svg use the same measures. */
enum {
    MARGIN = 16,
    GRAPH_WIDTH = 1168,
    ROW = 18,
    FIRST_LINE = 50,
    LABEL_PADDING = 4
};
#define CHARACTER_WIDTH 6.7

/* These bound the picture: beyond MAX_FRAMES the narrowest frames are left out. */
#define NARROWEST_SHARE (0.05 / GRAPH_WIDTH)
enum {
    MAX_FRAMES = 8000,
    MAX_NAME = 400,
    MAX_LEGEND = 12
};

enum {
    WHITE = 0xffffff,
    GREW = 0xf2645a,
    SHRANK = 0x4f9cf0,
    UNCHANGED = 0xdcdfe4
};

/* A frame's claim to be drawn. A caller's is stronger than its callees'. */
typedef struct {
    int64_t size;
    uint32_t depth;
    uint32_t index;
} claim;

typedef struct {
    prof_profile *profile;
    prof_unit unit;
    prof_flame flame;
    prof_tree tree;
    prof_buffer body;
    claim weakest; /* of the frames that are drawn */
    int y;         /* the baseline of the next line of text */
    double legend_x;
} picture;

static int64_t size_of(const prof_node *node)
{
    return node->total + node->base_total;
}

static double percent(int64_t part, int64_t whole)
{
    return whole != 0 ? 100.0 * (double)part / (double)whole : 0;
}

/* The length in bytes of the first `characters` of some UTF-8. */
static size_t prefix_length(const char *text, size_t characters)
{
    size_t length = 0;

    for (; text[length] != '\0'; length++) {
        if ((text[length] & 0xc0) != 0x80 && characters-- == 0) {
            break;
        }
    }
    return length;
}

static void put_shortened(prof_buffer *out, const char *text, size_t characters)
{
    bool fits = text[prefix_length(text, characters)] == '\0';

    prof_page_escape(out, text, prefix_length(text, fits ? characters : characters - 1));
    prof_buffer_puts(out, fits ? "" : "…");
}

static void put_paragraph(picture *svg, const char *class, const char *text)
{
    while (*text != '\0') {
        size_t length = prefix_length(text, (size_t)(GRAPH_WIDTH / CHARACTER_WIDTH));
        const char *space = text[length] != '\0' ? memrchr(text, ' ', length) : NULL;

        length = space != NULL ? (size_t)(space - text) + 1 : length;
        prof_buffer_printf(&svg->body, "<text class=\"%s\" x=\"%d\" y=\"%d\">", class, MARGIN,
                           svg->y);
        prof_page_escape(&svg->body, text, length);
        prof_buffer_puts(&svg->body, "</text>\n");
        text += length;
        svg->y += ROW;
    }
}

static void put_swatch(picture *svg, uint32_t colour, const char *name, const char *detail)
{
    size_t characters = prefix_length(name, 40) + strlen(detail);
    double width = 28 + CHARACTER_WIDTH * (double)characters;

    if (svg->legend_x + width > GRAPH_WIDTH) {
        svg->legend_x = 0;
        svg->y += ROW;
    }
    prof_buffer_printf(&svg->body,
                       "<circle cx=\"%.1f\" cy=\"%d\" r=\"5\" fill=\"#%06x\"/>"
                       "<text class=\"legend\" x=\"%.1f\" y=\"%d\">",
                       MARGIN + svg->legend_x + 5, svg->y - 4, colour, MARGIN + svg->legend_x + 14,
                       svg->y);
    put_shortened(&svg->body, name, 40);
    prof_buffer_printf(&svg->body, "%s</text>\n", detail);
    svg->legend_x += width;
}

static void put_legend(picture *svg)
{
    if (svg->profile->base_id != 0) {
        put_swatch(svg, GREW, "grew", "");
        put_swatch(svg, SHRANK, "shrank", "");
        put_swatch(svg, UNCHANGED, "unchanged, or within chance",
                   " (a frame is as wide as both captures together)");
    } else {
        for (uint32_t i = 0; i < svg->flame.libraries.count && i < MAX_LEGEND; i++) {
            const prof_flame_library *library = prof_flame_ranked(&svg->flame, i);
            char share[32];
            snprintf(share, sizeof(share), " %.1f%%", percent(library->self, svg->flame.total));
            put_swatch(svg, library->colour, library->name, share);
        }
    }
    svg->y += ROW;
}

static uint32_t blend(uint32_t from, uint32_t to, double part)
{
    uint32_t colour = 0;

    for (int shift = 0; shift < 24; shift += 8) {
        double channel = (from >> shift & 0xff) * (1 - part) + (to >> shift & 0xff) * part;
        colour |= (uint32_t)lround(channel) << shift;
    }
    return colour;
}

static uint32_t colour_of(const picture *svg, const prof_node *node, const prof_function *function)
{
    if (svg->profile->base_id != 0) {
        double change = (double)(node->total - node->base_total) /
                        fmax((double)node->total, (double)node->base_total);
        bool is_chance = prof_compare(svg->profile->noise, node->total, node->base_total).is_chance;
        return blend(UNCHANGED, change > 0 ? GREW : SHRANK, is_chance ? 0 : fmin(fabs(change), 1));
    }
    const prof_flame_library *library = prof_flame_library_of(&svg->flame, function);
    if (library == NULL) {
        return PROF_FLAME_MARKER_COLOUR;
    }
    /* A shade of its own sets a function off from its neighbours. */
    uint64_t shade = prof_hash_bytes(0, function->name, strlen(function->name)) % 5;
    return blend(library->colour, WHITE, 0.07 * (double)shade);
}

/* The first line is the name: the script reads it from there. */
static void put_tooltip(picture *svg, const prof_node *node, const prof_function *function)
{
    prof_buffer *out = &svg->body;

    prof_buffer_puts(out, "<title>");
    put_shortened(out, function->name, MAX_NAME);
    prof_buffer_putc(out, '\n');
    if (svg->profile->base_id != 0) {
        prof_buffer_printf(out, "%s → ", prof_quantity_of(node->base_total, svg->unit).text);
        prof_buffer_printf(out, "%s (", prof_quantity_of(node->total, svg->unit).text);
        prof_change_write(out, prof_compare(svg->profile->noise, node->total, node->base_total),
                          svg->unit);
        prof_buffer_putc(out, ')');
    } else {
        prof_buffer_printf(out, "%s (%.2f%%)", prof_quantity_of(node->total, svg->unit).text,
                           percent(node->total, svg->flame.total));
    }
    if (function->object_name[0] != '\0') {
        prof_buffer_puts(out, " in ");
        put_shortened(out, function->object_name, MAX_NAME);
    }
    prof_buffer_puts(out, "</title>");
}

static void put_frame(picture *svg, const prof_node *node, int64_t start, int y)
{
    static const prof_function all = {.name = "all", .object_name = ""};
    const prof_function *function =
        node->depth == 0 ? &all : prof_profile_function(svg->profile, node->function);
    double scale = GRAPH_WIDTH / (double)size_of(svg->tree.nodes);
    double x = MARGIN + (double)start * scale;
    double width = (double)size_of(node) * scale;
    double room = (width - 2 * LABEL_PADDING) / CHARACTER_WIDTH;
    prof_buffer *out = &svg->body;

    prof_buffer_printf(out, "<g data-frame=\"%" PRIu32 " %" PRId64 " %" PRId64 " %" PRId64 "\">",
                       node->depth, start, node->total, node->base_total);
    put_tooltip(svg, node, function);
    prof_buffer_printf(out,
                       "<rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"#%06x\"/>", x,
                       y, width > 2 ? width - 0.5 : width, ROW - 1, colour_of(svg, node, function));
    prof_buffer_printf(out, "<text x=\"%.1f\" y=\"%d\">", x + LABEL_PADDING, y + ROW - 6);
    if (room >= 3) {
        put_shortened(out, function->name, (size_t)room);
    }
    prof_buffer_puts(out, "</text></g>\n");
}

static int strongest_first(const void *left, const void *right)
{
    const claim *a = left;
    const claim *b = right;

    return a->size != b->size     ? (a->size < b->size ? 1 : -1)
           : a->depth != b->depth ? (a->depth > b->depth ? 1 : -1)
                                  : (a->index > b->index) - (a->index < b->index);
}

static claim claim_of(const picture *svg, uint32_t index)
{
    return (claim){size_of(&svg->tree.nodes[index]), svg->tree.nodes[index].depth, index};
}

static bool is_drawn(const picture *svg, uint32_t index)
{
    claim own = claim_of(svg, index);

    return strongest_first(&own, &svg->weakest) <= 0;
}

static void put_frames(picture *svg)
{
    int64_t next[PROF_MAX_DEPTH + PROF_MAX_GROUPS + 2] = {0}; /* the start of a frame, by depth */
    int top = svg->y;

    for (uint32_t i = 0; i < svg->tree.count; i++) {
        const prof_node *node = &svg->tree.nodes[i];
        int64_t start = next[node->depth];
        int y = top + (int)node->depth * ROW;

        next[node->depth] += size_of(node);
        next[node->depth + 1] = start;
        if (is_drawn(svg, i)) {
            put_frame(svg, node, start, y);
            svg->y = y + ROW > svg->y ? y + ROW : svg->y;
        }
    }
}

/* Finds the weakest of the MAX_FRAMES strongest claims, without sorting them all. */
static void choose_frames(picture *svg)
{
    claim *claims = prof_alloc((size_t)2 * MAX_FRAMES, sizeof(*claims));
    size_t count = 0;

    svg->body.failed |= claims == NULL;
    svg->weakest = (claim){1, UINT32_MAX, UINT32_MAX};
    for (uint32_t i = 0; claims != NULL && i < svg->tree.count; i++) {
        if (is_drawn(svg, i)) {
            claims[count++] = claim_of(svg, i);
        }
        if (count == (size_t)2 * MAX_FRAMES || (count > MAX_FRAMES && i + 1 == svg->tree.count)) {
            qsort(claims, count, sizeof(*claims), strongest_first);
            count = MAX_FRAMES;
            svg->weakest = claims[count - 1];
        }
    }
    prof_free(claims);
}

static bool shows_every_stack(const picture *svg)
{
    int64_t shown = 0;

    for (uint32_t i = 0; i < svg->tree.count; i++) {
        shown += is_drawn(svg, i) ? svg->tree.nodes[i].self + svg->tree.nodes[i].base_self : 0;
    }
    return shown == size_of(svg->tree.nodes);
}

static void put_graph(picture *svg, const prof_view *view)
{
    prof_buffer *out = &svg->body;

    choose_frames(svg);
    bool complete = shows_every_stack(svg);
    if (!complete) {
        put_paragraph(svg, "summary",
                      "The narrowest frames are left out, but a search counts them; format=html "
                      "has them.");
    }
    put_legend(svg);
    prof_buffer_printf(out, "<text id=\"details\" x=\"%d\" y=\"%d\"/>\n", MARGIN, svg->y);
    prof_buffer_printf(out, "<g id=\"frames\" data-complete=\"%d\" data-unit=\"%s\"", complete,
                       prof_unit_name(svg->unit));
    if (svg->profile->base_id != 0) {
        prof_buffer_printf(out, " data-difference=\"%f %f\"", svg->profile->noise.after,
                           svg->profile->noise.before);
    }
    prof_buffer_puts(out, ">\n");
    svg->y += ROW / 2;
    put_frames(svg);
    prof_buffer_puts(out, "</g>\n");
    if (!complete) {
        prof_svg_put_search_index(out, svg->profile, view);
    }
}

static void put_body(picture *svg, const prof_view *view)
{
    const prof_buffer *notes = &svg->profile->notes;

    if (view->permalink != NULL) {
        prof_buffer_puts(&svg->body, "<metadata id=\"permalink\">");
        prof_page_escape(&svg->body, view->permalink, strlen(view->permalink));
        prof_buffer_puts(&svg->body, "</metadata>\n");
    }
    put_paragraph(svg, "summary", svg->flame.summary);
    for (size_t i = 0; i < PROF_ITEM_COUNT(notes, const char *); i++) {
        put_paragraph(svg, "note", PROF_ITEMS(notes, const char *)[i]);
    }
    if (size_of(svg->tree.nodes) <= 0) {
        svg->y += 2 * ROW;
        put_paragraph(svg, "empty", "No samples");
        return;
    }
    if (view->reverse) {
        put_paragraph(svg, "summary", "Inverted: each function has its callers below it.");
    }
    put_graph(svg, view);
}

static void put_page(const picture *svg, prof_buffer *out)
{
    prof_buffer title = {0};
    char height[16];

    put_shortened(&title, svg->flame.title, 60);
    snprintf(height, sizeof(height), "%d", svg->y + MARGIN);
    const prof_page_slot slots[] = {
        {"title", prof_buffer_text(&title)}, {"height", height},
        {"style", prof_svg_style},           {"body", prof_buffer_text(&svg->body)},
        {"script", prof_svg_script},         {0},
    };
    prof_page_fill(out, prof_svg_page, slots);
    out->failed |= title.failed || svg->body.failed;
    prof_buffer_free(&title);
}

bool prof_render_svg(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    picture svg = {.profile = profile, .unit = prof_view_unit(view, profile), .y = FIRST_LINE};
    bool built = prof_flame_init(&svg.flame, profile, view) &&
                 prof_tree_build(&svg.tree, profile, view, NARROWEST_SHARE);

    if (built) {
        put_body(&svg, view);
        put_page(&svg, out);
    }
    prof_buffer_free(&svg.body);
    prof_tree_free(&svg.tree);
    prof_flame_free(&svg.flame);
    return built && !out->failed;
}
