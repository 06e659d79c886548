#include "render/table.h"

#include "render/columns.h"

#define FIGURE_WIDTH 9
#define UNSIGNED_WIDTH 8
#define GAP 2
#define MAX_DETAIL_WIDTH 22

size_t prof_table_text_width(bool has_margins)
{
    size_t figures = has_margins ? 2 * (FIGURE_WIDTH + 2) + 4 * (UNSIGNED_WIDTH + 1)
                                 : PROF_TABLE_FIGURES * (FIGURE_WIDTH + 1);

    return PROF_SCREEN_WIDTH - (figures - 1 + GAP);
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The width of the names that have a detail beside them. */
static size_t choose_name_width(const prof_table_row *rows, size_t count, size_t width)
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
    return smaller(widest_name, width - GAP - smaller(widest_detail, MAX_DETAIL_WIDTH));
}

static void write_figures(prof_buffer *out, const prof_table_row *row, bool has_margins)
{
    for (size_t i = 0; i < PROF_TABLE_FIGURES; i++) {
        const prof_table_margin *margin = &row->margins[i > 0];

        if (has_margins && (i == 0 || i == PROF_TABLE_FIGURES - 1)) {
            prof_buffer_printf(out, "%*s%s %*s ", FIGURE_WIDTH, row->figures[i].text,
                               margin->is_chance ? PROF_CHANCE_MARK : " ", UNSIGNED_WIDTH,
                               margin->size.text);
        } else {
            prof_buffer_printf(out, "%*s ", has_margins ? UNSIGNED_WIDTH : FIGURE_WIDTH,
                               row->figures[i].text);
        }
    }
}

static void write_row(prof_buffer *out, const prof_table_row *row, size_t name_width,
                      bool has_margins)
{
    size_t width = prof_table_text_width(has_margins);
    size_t line_start = out->length;

    write_figures(out, row, has_margins);
    prof_buffer_printf(out, "%*s", GAP - 1, "");
    (row->is_script ? prof_columns_fit_script
     : row->is_function
         ? prof_columns_fit_function
         : prof_columns_fit)(out, row->name, row->detail != NULL ? name_width : width);
    if (row->detail != NULL) {
        int used = (int)prof_columns_width(prof_buffer_text(out) + line_start);
        prof_buffer_printf(out, "%*s", (int)(PROF_SCREEN_WIDTH - width + name_width + GAP) - used,
                           "");
        prof_columns_fit(out, row->detail, width - GAP - name_width);
    }
}

void prof_table_write(prof_buffer *out, const prof_buffer *rows, bool has_margins)
{
    const prof_table_row *items = PROF_ITEMS(rows, prof_table_row);
    size_t count = PROF_ITEM_COUNT(rows, prof_table_row);
    size_t name_width = choose_name_width(items, count, prof_table_text_width(has_margins));

    out->failed |= rows->failed;
    for (size_t i = 0; i < count; i++) {
        if (items[i].name != NULL) {
            write_row(out, &items[i], name_width, has_margins);
        }
        prof_buffer_putc(out, '\n');
    }
}
