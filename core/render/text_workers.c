/* The table of workers in format=text. */
#include "render/screen.h"

#include <stdlib.h>

#include "profile/processes.h"

#define FEWEST_MISSED_SAMPLES 10

static bool is_in_trouble(const prof_worker *worker)
{
    return !worker->delivered || worker->state == PROF_WORKER_UNRESPONSIVE;
}

static bool is_idle(const prof_screen *page, const prof_worker_total *sum)
{
    const prof_worker *worker = &sum->worker;
    bool is_well = worker->state == PROF_WORKER_COMPLETE || worker->state == PROF_WORKER_JOINED;
    /* CPU that the kernel counted and the samples missed is worth a row. */
    bool is_missed = page->profile->event == PROF_EVENT_CPU &&
                     worker->kernel_cpu_ns > FEWEST_MISSED_SAMPLES * page->profile->period;

    return sum->total == 0 && is_well && worker->delivered && !is_missed &&
           prof_find_draining(page->profile, worker->pid) == NULL;
}

/* Those in trouble come first, so that a long list cannot hide them; then the busiest. */
static int compare_workers(const void *left, const void *right, void *page)
{
    const prof_worker_total *a = left;
    const prof_worker_total *b = right;
    int order = is_in_trouble(&b->worker) - is_in_trouble(&a->worker);

    order = order ? order : is_idle(page, a) - is_idle(page, b);
    order = order ? order : (a->total < b->total) - (a->total > b->total);
    return order ? order : (a->worker.pid > b->worker.pid) - (a->worker.pid < b->worker.pid);
}

size_t prof_text_count_workers(prof_screen *page)
{
    prof_worker_total *workers = PROF_ITEMS(&page->summary.workers, prof_worker_total);
    size_t all = PROF_ITEM_COUNT(&page->summary.workers, prof_worker_total);
    size_t count = 0;

    if (all > 0) {
        qsort_r(workers, all, sizeof(*workers), compare_workers, page);
    }
    while (count < all && (page->is_difference ? is_in_trouble(&workers[count].worker)
                                               : !is_idle(page, &workers[count]))) {
        count++;
    }
    return count;
}

static bool shows_cpu_time(const prof_screen *page)
{
    return page->profile->event == PROF_EVENT_CPU && !page->view->by_count && !page->is_difference;
}

/* The base may have had other workers, so a difference shows only the later capture's. */
static prof_table_row worker_row(const prof_screen *page, int64_t total, int64_t kernel_cpu_ns)
{
    prof_table_row row = {
        .figures = {prof_screen_share(page, total), prof_screen_amount(page, total)}};

    if (shows_cpu_time(page)) {
        row.figures[2] = prof_share_of(total, page->profile->duration_ns);
    }
    if (shows_cpu_time(page) && !prof_view_is_partial(page->view)) {
        row.figures[3] =
            kernel_cpu_ns >= 0 ? prof_screen_amount(page, kernel_cpu_ns) : PROF_NO_QUANTITY;
    }
    return row;
}

static void add_other_workers(prof_screen *page, const prof_worker_total *workers, size_t count)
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
    prof_screen_add_rest(
        page, PROF_TEXT_WORKERS, worker_row(page, total, kernel_cpu_ns),
        incomplete > 0 ? prof_profile_printf(page->profile, "workers, %zu not complete", incomplete)
                       : "workers");
}

static const char *absence_of(const prof_screen *page, const prof_worker_total *sum)
{
    const prof_worker *worker = &sum->worker;
    bool is_well = worker->state == PROF_WORKER_COMPLETE || worker->state == PROF_WORKER_JOINED;

    if (worker->delivered) {
        return "";
    }
    if (sum->total != 0) {
        return " (may be incomplete)";
    }
    return page->profile->running && is_well ? " (delivers at the end)"
                                             : " (its samples are missing)";
}

void prof_text_add_workers(prof_screen *page)
{
    const prof_worker_total *workers = PROF_ITEMS(&page->summary.workers, prof_worker_total);
    prof_table_row titles = {.figures = {{"SHARE"}, prof_screen_amount_title(page)},
                             .name = "WORKER"};
    size_t idle = PROF_ITEM_COUNT(&page->summary.workers, prof_worker_total) -
                  page->counts[PROF_TEXT_WORKERS];

    if (idle > 0 && !page->is_difference) {
        titles.name = prof_profile_printf(page->profile, "WORKER (and %zu with no samples)", idle);
    }
    if (shows_cpu_time(page)) {
        titles.figures[2] = (prof_quantity){"% CORE"};
    }
    if (shows_cpu_time(page) && !prof_view_is_partial(page->view)) {
        titles.figures[3] = (prof_quantity){"KERNEL"};
    }
    size_t shown = prof_screen_begin_table(page, PROF_TEXT_WORKERS, titles);
    for (size_t i = 0; i < shown; i++) {
        const prof_worker *worker = &workers[i].worker;
        bool is_complete = worker->state == PROF_WORKER_COMPLETE;
        prof_table_row row = worker_row(page, workers[i].total, worker->kernel_cpu_ns);
        if (!worker->delivered && workers[i].total == 0) {
            row.figures[0] = row.figures[1] = PROF_NO_QUANTITY;
            row.figures[2] = shows_cpu_time(page) ? PROF_NO_QUANTITY : row.figures[2];
        }
        row.name = prof_profile_printf(
            page->profile, "%d%s%s%s%s", worker->pid,
            prof_find_draining(page->profile, worker->pid) != NULL ? "  draining" : "",
            is_complete ? "" : "  ", is_complete ? "" : prof_worker_state_name(worker->state),
            absence_of(page, &workers[i]));
        prof_screen_add_row(page, row);
    }
    add_other_workers(page, workers + shown, page->counts[PROF_TEXT_WORKERS] - shown);
}
