#include "render/screen.h"

#include <math.h>
#include <stdio.h>

prof_quantity prof_screen_amount(const prof_screen *page, int64_t amount)
{
    return prof_quantity_of(amount, page->unit);
}

prof_quantity prof_screen_share(const prof_screen *page, int64_t amount)
{
    return prof_share_of(amount, page->summary.total);
}

prof_quantity prof_screen_amount_title(const prof_screen *page)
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

static prof_table_margin margin_of(const prof_screen *page, int64_t amount, int64_t base)
{
    prof_change change = prof_compare(page->profile->noise, amount, base);

    return (prof_table_margin){prof_screen_amount(page, llround(change.margin)), change.is_chance};
}

void prof_screen_end_with_change(const prof_screen *page, prof_table_row *row, int64_t amount,
                                 int64_t base)
{
    row->figures[PROF_TABLE_FIGURES - 1] = prof_change_of(amount - base, page->unit);
    row->margins[1] = margin_of(page, amount, base);
}

prof_table_row prof_screen_weigh_row(const prof_screen *page, int64_t amount, int64_t base)
{
    if (page->is_difference) {
        return (prof_table_row){.figures = {prof_change_of(amount - base, page->unit),
                                            prof_screen_amount(page, base),
                                            prof_screen_amount(page, amount)},
                                .margins = {margin_of(page, amount, base)}};
    }
    return (prof_table_row){
        .figures = {prof_screen_share(page, amount), prof_screen_amount(page, amount)}};
}

prof_table_row prof_screen_weigh_titles(const prof_screen *page)
{
    if (page->is_difference) {
        return (prof_table_row){.figures = {{"CHANGE"}, {"BEFORE"}, {"AFTER"}}};
    }
    return (prof_table_row){.figures = {{"SHARE"}, prof_screen_amount_title(page)}};
}

void prof_screen_add_row(prof_screen *page, prof_table_row row)
{
    prof_buffer_append(&page->rows, &row, sizeof(row));
}

size_t prof_screen_begin_table(prof_screen *page, prof_text_table table, prof_table_row titles)
{
    if (page->is_difference && table != PROF_TEXT_WORKERS) {
        titles.margins[0].size = (prof_quantity){"MARGIN"};
        if (titles.figures[PROF_TABLE_FIGURES - 1].text[0] != '\0') {
            titles.margins[1] = titles.margins[0];
        }
    }
    prof_screen_add_row(page, (prof_table_row){0});
    prof_screen_add_row(page, titles);
    page->open.table = table;
    page->open.hidden = page->open.hidden_base = 0;
    page->open.room = page->lines[table] - (page->lines[table] < page->counts[table]);
    return page->open.room;
}

bool prof_screen_has_room(prof_screen *page, int64_t amount, int64_t base)
{
    if (page->open.room > 0) {
        page->open.room--;
        return true;
    }
    page->open.hidden += amount;
    page->open.hidden_base += base;
    return false;
}

void prof_screen_end_table(prof_screen *page, const char *what)
{
    prof_screen_add_rest(page, page->open.table,
                         prof_screen_weigh_row(page, page->open.hidden, page->open.hidden_base),
                         what);
}

void prof_screen_add_rest(prof_screen *page, prof_text_table table, prof_table_row row,
                          const char *what)
{
    if (page->lines[table] < page->counts[table]) {
        row.name = prof_profile_printf(page->profile, "... %zu more %s",
                                       page->counts[table] - page->lines[table] + 1, what);
        prof_screen_add_row(page, row);
    }
}

void prof_screen_free(prof_screen *page)
{
    prof_summary_free(&page->summary);
    prof_buffer_free(&page->waiters);
    prof_buffer_free(&page->scripts);
    prof_buffer_free(&page->places);
    prof_buffer_free(&page->rows);
}
