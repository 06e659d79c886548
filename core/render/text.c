/* One screen: a heading, then tables that share the lines left over, then the notes. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profile/waiters.h"
#include "render/heading.h"
#include "render/largest.h"
#include "render/render.h"
#include "render/table.h"

#define SCREEN_LINES 40
#define MAX_NOTE_LINES 10
#define LINES_ABOVE_ROWS 2

enum {
    LOCATIONS,
    GROUPS,
    WAITERS,
    WORKERS,
    LIBRARIES,
    FUNCTIONS,
    TABLE_END,
};

typedef struct {
    prof_profile *profile;
    const prof_view *view;
    prof_summary summary;
    prof_buffer waiters; /* of prof_waiter_total */
    prof_unit unit;
    bool is_difference;
    size_t counts[TABLE_END]; /* rows worth showing */
    size_t lines[TABLE_END];  /* given to them, the one for the rest included */
    prof_buffer rows;
} screen;

static const prof_quantity unknown = {"-"};

static prof_quantity amount_of(const screen *page, int64_t amount)
{
    return prof_quantity_of(amount, page->unit);
}

static prof_quantity share_of(const screen *page, int64_t amount)
{
    return prof_share_of(amount, page->summary.total);
}

static prof_quantity amount_title(const screen *page)
{
    if (page->view->by_count) {
        prof_quantity title;
        snprintf(title.text, sizeof(title.text), "%ss", prof_event_counts(page->profile->event));
        for (char *letter = title.text; *letter != '\0'; letter++) {
            *letter += 'A' - 'a';
        }
        return title;
    }
    if (page->unit == PROF_UNIT_NANOSECONDS) {
        return page->profile->event == PROF_EVENT_CPU ? (prof_quantity){"CPU"}
                                                      : (prof_quantity){"TIME"};
    }
    return page->unit == PROF_UNIT_BYTES ? (prof_quantity){"BYTES"} : (prof_quantity){"EVENTS"};
}

static prof_quantity per_request(const screen *page, const prof_label_total *sum)
{
    if (sum->requests <= 0 || sum->total == 0) {
        return unknown;
    }
    double each = (double)sum->total / (double)sum->requests;
    prof_quantity text = amount_of(page, llround(each));
    if (fabs(each) < 10) {
        static const char *const suffixes[] = {
            [PROF_UNIT_NANOSECONDS] = " ns", [PROF_UNIT_BYTES] = " B", [PROF_UNIT_COUNT] = ""};
        snprintf(text.text, sizeof(text.text), "%.2g%s", each, suffixes[page->unit]);
    }
    return text;
}

static void add_row(screen *page, prof_table_row row)
{
    prof_buffer_append(&page->rows, &row, sizeof(row));
}

/* Returns how many rows to show. If that is not all, one line is left for add_rest. */
static size_t begin_table(screen *page, int table, prof_table_row titles)
{
    add_row(page, (prof_table_row){0});
    add_row(page, titles);
    return page->lines[table] - (page->lines[table] < page->counts[table]);
}

/* The two or three figures that every table starts with. */
static prof_table_row weigh_row(const screen *page, int64_t amount, int64_t base)
{
    if (page->is_difference) {
        return (prof_table_row){.figures = {prof_change_of(amount - base, page->unit),
                                            amount_of(page, base), amount_of(page, amount)}};
    }
    return (prof_table_row){.figures = {share_of(page, amount), amount_of(page, amount)}};
}

static void add_rest(screen *page, int table, prof_table_row row, const char *what)
{
    if (page->lines[table] < page->counts[table]) {
        row.name = prof_profile_printf(page->profile, "... %zu more %s",
                                       page->counts[table] - page->lines[table] + 1, what);
        add_row(page, row);
    }
}

/* The values of the view's groups, or with no `labels` their titles. */
static const char *join_groups(screen *page, const prof_labels *labels)
{
    prof_buffer text = {0};

    for (size_t i = 0; i < page->view->group_count; i++) {
        prof_group group = page->view->groups[i];
        prof_buffer_printf(&text, "%s%s", i > 0 ? ", " : "",
                           labels != NULL ? prof_label_text(page->profile, labels, group)
                                          : prof_group_names[group]);
    }
    for (size_t i = 0; labels == NULL && i < text.length; i++) {
        text.data[i] = (char)toupper((unsigned char)text.data[i]);
    }
    page->rows.failed |= text.failed;
    const char *joined = prof_profile_text(page->profile, prof_buffer_text(&text));
    prof_buffer_free(&text);
    return joined;
}

static prof_table_row label_row(const screen *page, const prof_label_total *sum)
{
    prof_table_row row = weigh_row(page, sum->total, sum->base_total);

    if (!page->is_difference) {
        row.figures[2] =
            sum->requests > 0 ? prof_quantity_of(sum->requests, PROF_UNIT_COUNT) : unknown;
        row.figures[3] = per_request(page, sum);
    } else if (sum->requests > 0 && sum->base_requests > 0) {
        row.figures[3] = prof_growth_of((double)sum->base_total / (double)sum->base_requests,
                                        (double)sum->total / (double)sum->requests);
    } else {
        row.figures[3] = unknown;
    }
    return row;
}

static void add_labels(screen *page, int table, const prof_buffer *totals)
{
    const prof_label_total *sums = PROF_ITEMS(totals, prof_label_total);
    prof_table_row titles = {.figures = {{"SHARE"}, amount_title(page), {"REQUESTS"}, {"PER REQ"}}};
    prof_label_total rest = {0};

    if (page->is_difference) {
        titles = (prof_table_row){.figures = {{"CHANGE"}, {"BEFORE"}, {"AFTER"}, {"PER REQ"}}};
    }
    titles.name = table == LOCATIONS ? "LOCATION" : join_groups(page, NULL);
    titles.detail = table == LOCATIONS ? "SERVER" : NULL;
    size_t shown = begin_table(page, table, titles);
    for (size_t i = 0; i < shown; i++) {
        prof_table_row row = label_row(page, &sums[i]);
        row.name =
            table == LOCATIONS ? sums[i].labels.location : join_groups(page, &sums[i].labels);
        row.detail = table == LOCATIONS ? sums[i].labels.server : NULL;
        add_row(page, row);
    }
    for (size_t i = shown; i < page->counts[table]; i++) {
        rest.total += sums[i].total;
        rest.base_total += sums[i].base_total;
    }
    add_rest(page, table, weigh_row(page, rest.total, rest.base_total),
             table == LOCATIONS ? "locations" : "groups");
}

static bool is_of_waits(const prof_profile *profile)
{
    return profile->event == PROF_EVENT_BLOCK || profile->event == PROF_EVENT_LOCK;
}

/* "sleep in usleep", from "[wait: sleep]". */
static const char *waited_for(screen *page, const prof_waiter *waiter)
{
    const char *space = strchr(waiter->kind, ' ');
    const char *kind = space != NULL ? space + 1 : waiter->kind;

    return prof_profile_printf(
        page->profile, "%.*s%s%s", (int)strlen(kind) - (space != NULL && *kind != '\0'), kind,
        waiter->call != NULL ? " in " : "", waiter->call != NULL ? waiter->call : "");
}

static void add_waiters(screen *page)
{
    const prof_waiter_total *sums = PROF_ITEMS(&page->waiters, prof_waiter_total);
    prof_table_row titles = {.figures = {{"SHARE"}, amount_title(page)}};
    prof_waiter_total rest = {0};

    if (page->is_difference) {
        titles = (prof_table_row){.figures = {{"CHANGE"}, {"BEFORE"}, {"AFTER"}}};
    }
    titles.name = "WAITING FUNCTION";
    titles.detail = "WAITS FOR";
    size_t shown = begin_table(page, WAITERS, titles);
    for (size_t i = 0; i < shown; i++) {
        prof_table_row row = weigh_row(page, sums[i].total, sums[i].base_total);
        row.name = sums[i].waiter.function != NULL ? sums[i].waiter.function : "(no stack)";
        row.detail = waited_for(page, &sums[i].waiter);
        row.is_function = sums[i].waiter.function != NULL;
        add_row(page, row);
    }
    for (size_t i = shown; i < page->counts[WAITERS]; i++) {
        rest.total += sums[i].total;
        rest.base_total += sums[i].base_total;
    }
    add_rest(page, WAITERS, weigh_row(page, rest.total, rest.base_total), "waits");
}

static bool is_in_trouble(const prof_worker *worker)
{
    return !worker->delivered || worker->state == PROF_WORKER_UNRESPONSIVE;
}

/* Those in trouble come first, so that a long list cannot hide them; then the busiest. */
static int compare_workers(const void *left, const void *right)
{
    const prof_worker_total *a = left;
    const prof_worker_total *b = right;
    int order = is_in_trouble(&b->worker) - is_in_trouble(&a->worker);

    order = order ? order : (a->total < b->total) - (a->total > b->total);
    return order ? order : (a->worker.pid > b->worker.pid) - (a->worker.pid < b->worker.pid);
}

static bool shows_cpu_time(const screen *page)
{
    return page->profile->event == PROF_EVENT_CPU && !page->view->by_count && !page->is_difference;
}

/* The base may have had other workers, so a difference shows only the later capture's. */
static prof_table_row worker_row(const screen *page, int64_t total, int64_t kernel_cpu_ns)
{
    prof_table_row row = {.figures = {share_of(page, total), amount_of(page, total)}};

    if (shows_cpu_time(page)) {
        row.figures[2] = prof_share_of(total, page->profile->duration_ns);
    }
    if (shows_cpu_time(page) && !prof_view_is_partial(page->view)) {
        row.figures[3] = kernel_cpu_ns >= 0 ? amount_of(page, kernel_cpu_ns) : unknown;
    }
    return row;
}

static void add_other_workers(screen *page, const prof_worker_total *workers, size_t count)
{
    int64_t total = 0;
    int64_t kernel_cpu_ns = 0;
    size_t incomplete = 0;

    for (size_t i = 0; i < count; i++) {
        bool is_known = kernel_cpu_ns >= 0 && workers[i].worker.kernel_cpu_ns >= 0;
        kernel_cpu_ns = is_known ? kernel_cpu_ns + workers[i].worker.kernel_cpu_ns : -1;
        total += workers[i].total;
        incomplete += workers[i].worker.state != PROF_WORKER_COMPLETE;
    }
    add_rest(page, WORKERS, worker_row(page, total, kernel_cpu_ns),
             incomplete > 0
                 ? prof_profile_printf(page->profile, "workers, %zu not complete", incomplete)
                 : "workers");
}

static const char *absence_of(const screen *page, const prof_worker *worker)
{
    bool is_well = worker->state == PROF_WORKER_COMPLETE || worker->state == PROF_WORKER_JOINED;

    if (worker->delivered) {
        return "";
    }
    return page->profile->running && is_well ? " (delivers at the end)"
                                             : " (its samples are missing)";
}

static void add_workers(screen *page)
{
    const prof_worker_total *workers = PROF_ITEMS(&page->summary.workers, prof_worker_total);
    prof_table_row titles = {.figures = {{"SHARE"}, amount_title(page)}, .name = "WORKER"};

    if (shows_cpu_time(page)) {
        titles.figures[2] = (prof_quantity){"% CORE"};
    }
    if (shows_cpu_time(page) && !prof_view_is_partial(page->view)) {
        titles.figures[3] = (prof_quantity){"KERNEL"};
    }
    size_t shown = begin_table(page, WORKERS, titles);
    for (size_t i = 0; i < shown; i++) {
        const prof_worker *worker = &workers[i].worker;
        bool is_complete = worker->state == PROF_WORKER_COMPLETE;
        prof_table_row row = worker_row(page, workers[i].total, worker->kernel_cpu_ns);
        if (!worker->delivered && workers[i].total == 0) {
            row.figures[0] = row.figures[1] = unknown;
            row.figures[2] = shows_cpu_time(page) ? unknown : row.figures[2];
        }
        row.name = prof_profile_printf(
            page->profile, "%d%s%s%s", worker->pid, is_complete ? "" : "  ",
            is_complete ? "" : prof_worker_state_name(worker->state), absence_of(page, worker));
        add_row(page, row);
    }
    add_other_workers(page, workers + shown, page->counts[WORKERS] - shown);
}

static void add_code(screen *page, int table, const prof_buffer *totals)
{
    const prof_code_total *sums = PROF_ITEMS(totals, prof_code_total);
    prof_table_row titles = {.figures = {{"SELF %"}, {"SELF"}, {"TOTAL %"}, {"TOTAL"}}};
    prof_code_total rest = {0};

    if (page->is_difference) {
        titles = (prof_table_row){.figures = {{"SELF+/-"}, {"BEFORE"}, {"AFTER"}, {"TOTAL+/-"}}};
    }
    titles.name = table == FUNCTIONS ? "FUNCTION" : "LIBRARY";
    titles.detail = table == FUNCTIONS ? "LIBRARY" : NULL;
    size_t shown = begin_table(page, table, titles);
    for (size_t i = 0; i < shown; i++) {
        prof_table_row row = weigh_row(page, sums[i].self, sums[i].base_self);
        if (page->is_difference) {
            row.figures[3] = prof_change_of(sums[i].total - sums[i].base_total, page->unit);
        } else {
            row.figures[2] = share_of(page, sums[i].total);
            row.figures[3] = amount_of(page, sums[i].total);
        }
        row.name = sums[i].name;
        row.detail = sums[i].object_name[0] != '\0' ? sums[i].object_name : NULL;
        row.is_function = true;
        add_row(page, row);
    }
    for (size_t i = shown; i < page->counts[table]; i++) {
        rest.self += sums[i].self;
        rest.base_self += sums[i].base_self;
    }
    add_rest(page, table, weigh_row(page, rest.self, rest.base_self),
             table == FUNCTIONS ? "functions" : "libraries");
}

/* What did not change sorts last, and is left out. */
static size_t count_changed(const prof_buffer *totals)
{
    const prof_code_total *sums = PROF_ITEMS(totals, prof_code_total);
    size_t count = 0;

    while (count < PROF_ITEM_COUNT(totals, prof_code_total) &&
           (sums[count].self != sums[count].base_self ||
            sums[count].total != sums[count].base_total)) {
        count++;
    }
    return count;
}

/* Sorts them too. A difference lists only those in trouble, which make it unfair. */
static size_t count_workers(screen *page)
{
    prof_worker_total *workers = PROF_ITEMS(&page->summary.workers, prof_worker_total);
    size_t all = PROF_ITEM_COUNT(&page->summary.workers, prof_worker_total);
    size_t count = 0;

    if (all > 0) {
        qsort(workers, all, sizeof(*workers), compare_workers);
    }
    while (count < all && (!page->is_difference || is_in_trouble(&workers[count].worker))) {
        count++;
    }
    return count;
}

/* Deals the lines out in rounds. The first gives each table a row and a line for the rest. */
static void deal_lines(screen *page, size_t left)
{
    static const size_t hands[TABLE_END] = {[LOCATIONS] = 2, [GROUPS] = 3,    [WAITERS] = 6,
                                            [WORKERS] = 1,   [LIBRARIES] = 1, [FUNCTIONS] = 3};

    for (int table = 0; table < TABLE_END; table++) {
        page->lines[table] = page->counts[table] < 2 ? page->counts[table] : 2;
        left -= page->lines[table] + (page->counts[table] > 0 ? LINES_ABOVE_ROWS : 0);
    }
    for (size_t round = 0; round < SCREEN_LINES; round++) {
        for (int table = 0; table < TABLE_END; table++) {
            size_t hand = page->counts[table] - page->lines[table];
            hand = hand < hands[table] ? hand : hands[table];
            hand = hand < left ? hand : left;
            page->lines[table] += hand;
            left -= hand;
        }
    }
}

static void add_tables(screen *page, size_t lines)
{
    const prof_summary *summary = &page->summary;

    page->counts[LOCATIONS] = PROF_ITEM_COUNT(&summary->locations, prof_label_total);
    page->counts[GROUPS] = PROF_ITEM_COUNT(&summary->groups, prof_label_total);
    page->counts[WORKERS] = count_workers(page);
    page->counts[WAITERS] = PROF_ITEM_COUNT(&page->waiters, prof_waiter_total);
    page->counts[LIBRARIES] = count_changed(&summary->libraries);
    /* Among waits no function has self time, so that table would only list main and its like. */
    page->counts[FUNCTIONS] = is_of_waits(page->profile) ? 0 : count_changed(&summary->functions);
    deal_lines(page, lines);
    for (int table = 0; table < TABLE_END; table++) {
        if (page->counts[table] == 0) {
            continue;
        }
        if (table == LOCATIONS || table == GROUPS) {
            add_labels(page, table, table == GROUPS ? &summary->groups : &summary->locations);
        } else if (table == WAITERS) {
            add_waiters(page);
        } else if (table == WORKERS) {
            add_workers(page);
        } else {
            add_code(page, table, table == FUNCTIONS ? &summary->functions : &summary->libraries);
        }
    }
}

static void write_screen(screen *page, prof_buffer *out)
{
    prof_buffer notes = {0};
    size_t used =
        prof_heading_write(out, page->profile, page->view, &page->summary, PROF_SCREEN_WIDTH);

    used += prof_largest_write(out, page->profile, page->view, PROF_SCREEN_WIDTH);
    used += prof_heading_write_notes(&notes, page->profile, PROF_SCREEN_WIDTH, MAX_NOTE_LINES);
    if (page->is_difference && count_changed(&page->summary.functions) == 0) {
        prof_buffer_puts(&notes, "No function changed.\n");
        used++;
    }
    add_tables(page, SCREEN_LINES - used - (notes.length > 0));
    prof_table_write(out, &page->rows);
    if (notes.length > 0) {
        prof_buffer_printf(out, "\n%s", notes.data);
    }
    out->failed |= notes.failed;
    prof_buffer_free(&notes);
}

bool prof_render_text(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    screen page = {
        .profile = profile,
        .view = view,
        .unit = prof_view_unit(view, profile),
        .is_difference = profile->base_id != 0,
    };
    bool summed = prof_summary_build(&page.summary, profile, view) &&
                  (!is_of_waits(profile) || prof_waiters_sum(&page.waiters, profile, view));

    if (summed) {
        write_screen(&page, out);
    }
    prof_summary_free(&page.summary);
    prof_buffer_free(&page.waiters);
    prof_buffer_free(&page.rows);
    return summed && !out->failed && !prof_profile_failed(profile);
}
