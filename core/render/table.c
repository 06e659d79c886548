#include "render/table.h"

#include "render/columns.h"

#define FIGURE_WIDTH 9
#define GAP 2
#define TEXT_START (PROF_TABLE_FIGURES * (FIGURE_WIDTH + 1) - 1 + GAP)
#define TEXT_WIDTH (PROF_SCREEN_WIDTH - TEXT_START)
#define MAX_DETAIL_WIDTH 22

_Static_assert(TEXT_WIDTH == PROF_TABLE_TEXT_WIDTH, "the grid has changed");

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The width of the names that have a detail beside them. */
static size_t choose_name_width(const prof_table_row *rows, size_t count)
{
    size_t widest_name = 0;
    size_t widest_detail = 0;

    for (size_t i = 0; i < count; i++) {
        if (rows[i].detail != NULL) {
            size_t name = prof_columns_width(rows[i].name);
            size_t detail = prof_columns_width(rows[i].detail);
            widest_name = name > widest_name ? name : widest_name;
            widest_detail = detail > widest_detail ? detail : widest_detail;
        }
    }
    return smaller(widest_name, TEXT_WIDTH - GAP - smaller(widest_detail, MAX_DETAIL_WIDTH));
}

static void write_row(prof_buffer *out, const prof_table_row *row, size_t name_width)
{
    size_t line_start = out->length;

    for (size_t i = 0; i < PROF_TABLE_FIGURES; i++) {
        prof_buffer_printf(out, "%*s ", FIGURE_WIDTH, row->figures[i].text);
    }
    prof_buffer_printf(out, "%*s", GAP - 1, "");
    (row->is_script ? prof_columns_fit_script
     : row->is_function
         ? prof_columns_fit_function
         : prof_columns_fit)(out, row->name, row->detail != NULL ? name_width : TEXT_WIDTH);
    if (row->detail != NULL) {
        int used = (int)prof_columns_width(prof_buffer_text(out) + line_start);
        prof_buffer_printf(out, "%*s", (int)(TEXT_START + name_width + GAP) - used, "");
        prof_columns_fit(out, row->detail, TEXT_WIDTH - GAP - name_width);
    }
}

void prof_table_write(prof_buffer *out, const prof_buffer *rows)
{
    const prof_table_row *items = PROF_ITEMS(rows, prof_table_row);
    size_t count = PROF_ITEM_COUNT(rows, prof_table_row);
    size_t name_width = choose_name_width(items, count);

    out->failed |= rows->failed;
    for (size_t i = 0; i < count; i++) {
        if (items[i].name != NULL) {
            write_row(out, &items[i], name_width);
        }
        prof_buffer_putc(out, '\n');
    }
}
