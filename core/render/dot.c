/* A call graph for Graphviz, cut down to the heaviest functions and calls to stay legible. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "profile/paths.h"
#include "render/columns.h"
#include "render/heading.h"
#include "render/quantity.h"
#include "render/render.h"

#define MAX_NODES 60
#define MAX_EDGES 120
#define MIN_NODE_SHARE 0.005
#define MIN_EDGE_SHARE 0.001
#define NAME_WIDTH 48
#define LEGEND_WIDTH 100
#define MAX_NOTE_LINES 20

/* In a difference, every weight here but the base's is after minus before. */
typedef struct {
    uint32_t function;
    const prof_function *named; /* NULL if no path has it */
    int64_t self;
    int64_t total;
    int64_t base_self;
    int64_t base_total;
    size_t last_path; /* the last that was added to the total, counting from 1 */
} node;

typedef struct {
    uint32_t from; /* places in `nodes` */
    uint32_t to;
    int64_t weight;
    int64_t base;
    size_t last_path;
    bool is_indirect; /* passes through functions that were dropped */
} edge;

typedef struct {
    prof_profile *profile;
    const prof_view *view;
    prof_summary summary;
    prof_paths paths;
    int64_t scale;     /* what sizes and thresholds are relative to */
    node *nodes;       /* largest first */
    uint32_t *places;  /* by function */
    uint32_t drawn;    /* the first nodes */
    uint32_t nonempty; /* nodes */
    edge *edges;       /* MAX_NODES squared; the drawn ones end up first */
    size_t drawn_edges;
    size_t nonempty_edges;
} graph;

static int64_t size_of(const node *item)
{
    return llabs(item->total) > llabs(item->self) ? llabs(item->total) : llabs(item->self);
}

static int compare_nodes(const void *left, const void *right)
{
    const node *a = left;
    const node *b = right;
    int order = (size_of(a) < size_of(b)) - (size_of(a) > size_of(b));

    order = order ? order : (llabs(a->self) < llabs(b->self)) - (llabs(a->self) > llabs(b->self));
    if (order == 0 && size_of(a) > 0) {
        order = strcmp(a->named->name, b->named->name);
        order = order ? order : strcmp(a->named->object_name, b->named->object_name);
    }
    return order ? order : (a->function > b->function) - (a->function < b->function);
}

static int compare_edges(const void *left, const void *right)
{
    const edge *a = left;
    const edge *b = right;
    int order = (llabs(a->weight) < llabs(b->weight)) - (llabs(a->weight) > llabs(b->weight));
    return order ? order : (int)(a->from * MAX_NODES + a->to) - (int)(b->from * MAX_NODES + b->to);
}

static double share_of(const graph *calls, int64_t weight)
{
    return calls->scale > 0 ? fmin(1, fabs((double)weight) / (double)calls->scale) : 0;
}

static void weigh_nodes(graph *calls)
{
    const prof_paths *paths = &calls->paths;

    for (size_t i = 0; i < paths->count; i++) {
        const prof_path *path = &paths->items[i];
        int64_t weight = path->weight - path->base_weight;

        calls->nodes[paths->function_of_site[path->sites[0]]].self += weight;
        calls->nodes[paths->function_of_site[path->sites[0]]].base_self += path->base_weight;
        for (uint32_t depth = 0; depth < path->length; depth++) {
            uint32_t function = prof_path_function(paths, path, depth);
            node *item = &calls->nodes[function];
            item->function = function;
            item->named = prof_profile_function(calls->profile, function);
            item->total += item->last_path != i + 1 ? weight : 0;
            item->base_total += item->last_path != i + 1 ? path->base_weight : 0;
            item->last_path = i + 1;
        }
    }
}

/* Keeps the largest, but first a third by self, which long chains of callers would crowd out. */
static void choose_nodes(graph *calls)
{
    uint32_t count = calls->profile->functions.count;
    uint32_t wide = 0;

    qsort(calls->nodes, count, sizeof(node), compare_nodes);
    calls->scale = count > 0 ? size_of(&calls->nodes[0]) : 0;
    while (calls->nonempty < count && size_of(&calls->nodes[calls->nonempty]) > 0) {
        wide += share_of(calls, size_of(&calls->nodes[calls->nonempty++])) >= MIN_NODE_SHARE;
    }
    memset(calls->places, 0xff, count * sizeof(*calls->places));
    for (int by_self = 1; by_self >= 0; by_self--) {
        uint32_t limit = by_self ? MAX_NODES / 3 : MAX_NODES;
        for (uint32_t i = calls->drawn; i < wide && calls->drawn < limit; i++) {
            node item = calls->nodes[i];
            if (!by_self || share_of(calls, item.self) >= 2 * MIN_NODE_SHARE) {
                memmove(&calls->nodes[calls->drawn + 1], &calls->nodes[calls->drawn],
                        (i - calls->drawn) * sizeof(node));
                calls->places[item.function] = calls->drawn;
                calls->nodes[calls->drawn++] = item;
            }
        }
    }
}

static void weigh_edges(graph *calls, size_t index)
{
    const prof_path *path = &calls->paths.items[index];
    uint32_t from = PROF_NO_INDEX;
    bool skipped = false;

    for (uint32_t depth = 0; depth < path->length; depth++) {
        uint32_t to = calls->places[prof_path_function(&calls->paths, path, depth)];
        if (to == PROF_NO_INDEX) {
            skipped = true;
            continue;
        }
        edge *call =
            from != PROF_NO_INDEX && from != to ? &calls->edges[from * MAX_NODES + to] : NULL;
        if (call != NULL && call->last_path != index + 1) {
            *call = (edge){from,
                           to,
                           call->weight + path->weight - path->base_weight,
                           call->base + path->base_weight,
                           index + 1,
                           call->is_indirect || skipped};
        }
        from = to;
        skipped = false;
    }
}

/* A node's heaviest incoming edge is always kept, so that none floats free. */
static void choose_edges(graph *calls)
{
    bool is_reached[MAX_NODES] = {false};

    for (size_t i = 0; i < calls->paths.count; i++) {
        weigh_edges(calls, i);
    }
    qsort(calls->edges, MAX_NODES * MAX_NODES, sizeof(edge), compare_edges);
    for (size_t i = 0; i < MAX_NODES * MAX_NODES && calls->edges[i].weight != 0; i++) {
        edge call = calls->edges[i];
        calls->nonempty_edges++;
        if (!is_reached[call.to] ||
            (i < MAX_EDGES && share_of(calls, call.weight) >= MIN_EDGE_SHARE)) {
            is_reached[call.to] = true;
            calls->edges[calls->drawn_edges++] = call;
        }
    }
}

/* Appends a quoted label and frees `text`. Graphviz reads HTML entities even in a plain one. */
static void write_label(prof_buffer *out, prof_buffer *text, const char *line_break)
{
    prof_buffer_puts(out, "label=\"");
    for (const char *at = prof_buffer_text(text); *at != '\0'; at++) {
        if (*at == '\n' || *at == '&') {
            prof_buffer_puts(out, *at == '&' ? "&amp;" : line_break);
        } else {
            prof_buffer_printf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
        }
    }
    prof_buffer_putc(out, '"');
    out->failed |= text->failed;
    prof_buffer_free(text);
}

static prof_change change_of(const graph *calls, int64_t weight, int64_t base)
{
    return prof_compare(calls->profile->noise, base + weight, base);
}

/* Returns the weight that decides a colour: a change within chance stays grey. */
static int64_t beyond_chance(const graph *calls, int64_t weight, int64_t base)
{
    return change_of(calls, weight, base).is_chance ? 0 : weight;
}

/* From grey to red as the weight grows, or to blue if it is negative. */
static void write_colour(prof_buffer *out, const char *attribute, const graph *calls,
                         int64_t weight, double saturation, double brightness)
{
    double hue = weight < 0 ? 0.6 : calls->profile->base_id != 0 ? 0 : 0.04;
    prof_buffer_printf(out, " %s=\"%.2f %.2f %.2f\"", attribute, hue,
                       saturation * sqrt(share_of(calls, weight)), brightness);
}

static void describe_weight(prof_buffer *text, const graph *calls, int64_t weight, int64_t base)
{
    prof_unit unit = prof_view_unit(calls->view, calls->profile);

    if (calls->profile->base_id != 0) {
        prof_change_write(text, change_of(calls, weight, base), unit);
    } else {
        prof_buffer_printf(text, "%s (%s)", prof_quantity_of(weight, unit).text,
                           prof_share_of(weight, calls->summary.total).text);
    }
}

static void write_node(prof_buffer *out, const graph *calls, uint32_t place)
{
    const node *item = &calls->nodes[place];
    const prof_function *function = prof_profile_function(calls->profile, item->function);
    int64_t weight = size_of(item) == llabs(item->total)
                         ? beyond_chance(calls, item->total, item->base_total)
                         : beyond_chance(calls, item->self, item->base_self);
    prof_buffer text = {0};

    (function->naming == PROF_NAMED_BY_SCRIPT
         ? prof_columns_fit_script
         : prof_columns_fit_function)(&text, function->name, NAME_WIDTH);
    if (function->object_name[0] != '\0' && function->naming != PROF_NAMED_BY_OFFSET) {
        prof_buffer_putc(&text, '\n');
        prof_columns_fit(&text, function->object_name, NAME_WIDTH);
    }
    if (item->self != 0) {
        prof_buffer_puts(&text, "\nself ");
        describe_weight(&text, calls, item->self, item->base_self);
    }
    if (item->total != item->self) {
        prof_buffer_puts(&text, "\ntotal ");
        describe_weight(&text, calls, item->total, item->base_total);
    }
    prof_buffer_printf(out, "  n%u [", place);
    write_label(out, &text, "\\n");
    prof_buffer_printf(out, " fontsize=%.0f", 10 + 18 * sqrt(share_of(calls, item->self)));
    write_colour(out, "color", calls, weight, 1, 0.7);
    write_colour(out, "fillcolor", calls, weight, 0.3, 0.98);
    prof_buffer_puts(out, "];\n");
}

static void write_edge(prof_buffer *out, const graph *calls, const edge *call)
{
    prof_unit unit = prof_view_unit(calls->view, calls->profile);
    double share = share_of(calls, call->weight);

    prof_buffer_printf(out, "  n%u -> n%u [label=\" ", call->from, call->to);
    if (calls->profile->base_id != 0) {
        describe_weight(out, calls, call->weight, call->base);
    } else {
        prof_buffer_puts(out, prof_quantity_of(call->weight, unit).text);
    }
    prof_buffer_printf(out, "\" weight=%.0f penwidth=%.1f", 1 + 99 * share, 1 + 4 * share);
    write_colour(out, "color", calls, beyond_chance(calls, call->weight, call->base), 1, 0.7);
    prof_buffer_puts(out, call->is_indirect ? " style=dashed];\n" : "];\n");
}

static void write_legend(prof_buffer *out, const graph *calls)
{
    prof_buffer text = {0};

    prof_heading_write(&text, calls->profile, calls->view, &calls->summary, LEGEND_WIDTH);
    if (calls->profile->base_id != 0) {
        prof_buffer_puts(&text, calls->drawn > 0 ? "Red grew, blue shrank, grey is within chance.\n"
                                                 : "No function changed.\n");
    }
    if (calls->view->reverse) {
        prof_buffer_puts(&text, "Reversed: arrows point from callee to caller.\n");
    }
    if (calls->drawn < calls->nonempty || calls->drawn_edges < calls->nonempty_edges) {
        prof_buffer_printf(&text,
                           "Dropped %u of %u functions and %zu light arrows. Dashed arrows pass "
                           "through dropped functions.\n",
                           calls->nonempty - calls->drawn, calls->nonempty,
                           calls->nonempty_edges - calls->drawn_edges);
    }
    prof_heading_write_notes(&text, calls->profile, LEGEND_WIDTH, MAX_NOTE_LINES);
    prof_buffer_puts(&text, " \n");
    prof_buffer_puts(out, "  graph [fontname=Helvetica labelloc=t labeljust=l ranksep=0.3 ");
    write_label(out, &text, "\\l");
    prof_buffer_puts(out, "];\n");
}

static void write_graph(prof_buffer *out, const graph *calls)
{
    prof_buffer_puts(out, "digraph profile {\n");
    write_legend(out, calls);
    prof_buffer_puts(out, "  node [fontname=Helvetica shape=box style=filled];\n"
                          "  edge [fontname=Helvetica fontsize=10];\n");
    for (uint32_t i = 0; i < calls->drawn; i++) {
        write_node(out, calls, i);
    }
    for (size_t i = 0; i < calls->drawn_edges; i++) {
        write_edge(out, calls, &calls->edges[i]);
    }
    prof_buffer_puts(out, "}\n");
}

bool prof_render_dot(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    graph calls = {.profile = profile, .view = view};
    bool built = prof_summary_build(&calls.summary, profile, view) &&
                 prof_paths_build(&calls.paths, profile, view);

    calls.nodes = prof_alloc(profile->functions.count, sizeof(node));
    calls.places = prof_alloc(profile->functions.count, sizeof(uint32_t));
    calls.edges = prof_alloc(MAX_NODES * MAX_NODES, sizeof(edge));
    built = built && calls.nodes != NULL && calls.places != NULL && calls.edges != NULL;
    if (built) {
        weigh_nodes(&calls);
        choose_nodes(&calls);
        choose_edges(&calls);
        write_graph(out, &calls);
    }
    prof_summary_free(&calls.summary);
    prof_paths_free(&calls.paths);
    prof_free(calls.nodes);
    prof_free(calls.places);
    prof_free(calls.edges);
    return built && !out->failed;
}
