/* One screen: a heading, then tables that share the lines left over, then the notes. */
#include <string.h>

#include "render/heading.h"
#include "render/latency.h"
#include "render/processes.h"
#include "render/render.h"
#include "render/screen.h"

#define SCREEN_LINES 40
#define MAX_NOTE_LINES 10
#define LINES_ABOVE_ROWS 2

static size_t row_height(const prof_screen *page, prof_text_table table)
{
    return table == PROF_TEXT_LOCATIONS && page->folds_locations ? 2 : 1;
}

/* Gives each table a row and a line for the rest, and returns the lines that this takes. */
static size_t deal_first_lines(prof_screen *page)
{
    size_t used = 0;

    for (prof_text_table table = 0; table < PROF_TEXT_END; table++) {
        page->lines[table] = page->counts[table] < 2 ? page->counts[table] : 2;
        used += page->lines[table] * row_height(page, table) +
                (page->counts[table] > 0 ? LINES_ABOVE_ROWS : 0);
    }
    return used;
}

/* Deals the `left` lines out in rounds. */
static void deal_lines(prof_screen *page, size_t left)
{
    static const size_t hands[PROF_TEXT_END] = {
        [PROF_TEXT_SCRIPTS] = 4,   [PROF_TEXT_SCRIPT_LINES] = 3, [PROF_TEXT_LOCATIONS] = 2,
        [PROF_TEXT_GROUPS] = 3,    [PROF_TEXT_WAITERS] = 6,      [PROF_TEXT_WORKERS] = 1,
        [PROF_TEXT_LIBRARIES] = 1, [PROF_TEXT_FUNCTIONS] = 3};

    for (size_t round = 0; round < SCREEN_LINES; round++) {
        for (prof_text_table table = 0; table < PROF_TEXT_END; table++) {
            size_t hand = page->counts[table] - page->lines[table];
            size_t height = row_height(page, table);

            hand = hand < hands[table] / height ? hand : hands[table] / height;
            hand = hand < left / height ? hand : left / height;
            page->lines[table] += hand;
            left -= hand * height;
        }
    }
}

/* Its tables take the place of those of locations and code. Returns their lines. */
static size_t write_latency(prof_screen *page, prof_buffer *out, size_t left)
{
    size_t groups = page->counts[PROF_TEXT_GROUPS];
    size_t workers = page->counts[PROF_TEXT_WORKERS];

    memset(page->counts, 0, sizeof(page->counts));
    page->counts[PROF_TEXT_GROUPS] = groups;
    page->counts[PROF_TEXT_WORKERS] =
        page->summary.workers_delivered < PROF_ITEM_COUNT(&page->summary.workers, prof_worker_total)
            ? workers
            : 0;
    return prof_latency_write(out, page->profile,
                              groups > 0 ? left / 2 : left - deal_first_lines(page));
}

static void write_screen(prof_screen *page, prof_buffer *out)
{
    prof_buffer notes = {0};
    size_t used =
        prof_heading_write(out, page->profile, page->view, &page->summary, PROF_SCREEN_WIDTH);

    used += prof_text_write_activities(out, page);
    used += prof_largest_write(out, page->profile, page->view, PROF_SCREEN_WIDTH);
    if (page->is_difference && !prof_text_is_unchanged(page)) {
        prof_buffer_puts(&notes, PROF_CHANCE_LEGEND "\n");
        used++;
    }
    size_t beside = prof_processes_write(&notes, page->profile, PROF_SCREEN_WIDTH);
    used += beside + prof_heading_write_notes(&notes, page->profile, PROF_SCREEN_WIDTH,
                                              MAX_NOTE_LINES - beside / 2);
    if (prof_text_is_unchanged(page)) {
        prof_buffer_puts(&notes, "No function changed.\n");
        used++;
    }
    used += notes.length > 0;
    if (page->profile->event == PROF_EVENT_LATENCY) {
        used += write_latency(page, out, SCREEN_LINES - used);
    }
    /* Beside the tables of scripts and many notes, the native ones may have to go. */
    for (prof_text_table last = PROF_TEXT_END; used + deal_first_lines(page) > SCREEN_LINES;) {
        page->counts[--last] = 0;
    }
    deal_lines(page, SCREEN_LINES - used - deal_first_lines(page));
    for (prof_text_table table = 0; table < PROF_TEXT_END; table++) {
        if (page->counts[table] > 0) {
            prof_text_add_table(page, table);
        }
    }
    prof_table_write(out, &page->rows, page->is_difference);
    if (notes.length > 0) {
        prof_buffer_printf(out, "\n%s", notes.data);
    }
    out->failed |= notes.failed;
    prof_buffer_free(&notes);
}

bool prof_render_text(prof_profile *profile, const prof_view *view, prof_buffer *out)
{
    prof_screen page;
    bool summed = prof_text_sum(&page, profile, view);

    if (summed) {
        write_screen(&page, out);
    }
    prof_screen_free(&page);
    return summed && !out->failed && !prof_profile_failed(profile);
}
