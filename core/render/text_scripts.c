/* The tables of script functions and lines in format=text. */
#include "render/screen.h"

#include <stdlib.h>
#include <string.h>

#include "profile/script_lines.h"

/* Scripts lead the screen if they take at least this fraction. */
#define LEADING_PART 20

static int compare_functions(const void *left, const void *right)
{
    const prof_code_total *a = left;
    const prof_code_total *b = right;
    int64_t self = llabs(b->self - b->base_self) - llabs(a->self - a->base_self);
    int64_t order =
        self != 0 ? self : llabs(b->total - b->base_total) - llabs(a->total - a->base_total);

    order = order != 0 ? order : (int64_t)a->height - b->height;
    return order != 0 ? (order > 0) - (order < 0) : strcmp(a->name, b->name);
}

/* Moves the script functions out of the summary. Their self becomes the sum of their lines. */
static bool split_functions(prof_screen *page)
{
    const prof_buffer *lines = &page->summary.script_lines;
    prof_buffer *all = &page->summary.functions;
    prof_code_total *rows = PROF_ITEMS(all, prof_code_total);
    prof_map own = PROF_MAP_OF(prof_code_total);
    size_t native_count = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(all, prof_code_total); i++) {
        prof_code_total row = rows[i];
        prof_code_total *moved = NULL;

        if (row.naming != PROF_NAMED_BY_SCRIPT) {
            rows[native_count++] = row;
        } else if (prof_is_own_script(prof_profile_function(page->profile, row.function)->file)) {
            moved = prof_map_slot(&own, &row.function, sizeof(row.function), NULL);
        }
        if (moved != NULL) {
            *moved = row;
            moved->self = moved->base_self = 0;
            moved->object_name = "";
        }
    }
    prof_buffer_truncate(all, native_count * sizeof(*rows));
    for (size_t i = 0; i < PROF_ITEM_COUNT(lines, prof_script_line_total); i++) {
        const prof_script_line_total *line = &PROF_ITEMS(lines, prof_script_line_total)[i];
        uint32_t index = prof_map_find(&own, &line->at.function, sizeof(line->at.function));

        if (index != PROF_NO_INDEX) {
            ((prof_code_total *)prof_map_value(&own, index))->self += line->total;
            ((prof_code_total *)prof_map_value(&own, index))->base_self += line->base_total;
        }
    }
    if (own.count > 0 && !own.failed) {
        qsort(prof_map_value(&own, 0), own.count, sizeof(*rows), compare_functions);
        prof_buffer_append(&page->scripts, prof_map_value(&own, 0), own.count * sizeof(*rows));
    }
    bool failed = own.failed || page->scripts.failed;
    prof_map_free(&own);
    return !failed;
}

bool prof_text_sum_scripts(prof_screen *page)
{
    const prof_summary *summary = &page->summary;
    int64_t scripted = 0;
    size_t changed = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&summary->script_lines, prof_script_line_total); i++) {
        const prof_script_line_total *line =
            &PROF_ITEMS(&summary->script_lines, prof_script_line_total)[i];

        scripted += line->total + line->base_total;
        changed += line->total != line->base_total;
    }
    if (changed == 0 || (page->view->frames != PROF_FRAMES_SCRIPT &&
                         scripted < (summary->total + summary->base_total) / LEADING_PART)) {
        return true;
    }
    page->counts[PROF_TEXT_SCRIPT_LINES] = changed;
    return split_functions(page);
}

void prof_text_add_script_lines(prof_screen *page)
{
    const prof_script_line_total *sums =
        PROF_ITEMS(&page->summary.script_lines, prof_script_line_total);
    prof_table_row titles = prof_screen_weigh_titles(page);

    titles.name = "SCRIPT LINE";
    titles.detail = "INSIDE";
    prof_screen_begin_table(page, PROF_TEXT_SCRIPT_LINES, titles);
    for (size_t i = 0; i < page->counts[PROF_TEXT_SCRIPT_LINES]; i++) {
        if (!prof_screen_has_room(page, sums[i].total, sums[i].base_total)) {
            continue;
        }
        const prof_function *function = prof_profile_function(page->profile, sums[i].at.function);
        prof_table_row row = prof_screen_weigh_row(page, sums[i].total, sums[i].base_total);

        row.name = sums[i].at.line != 0
                       ? prof_profile_printf(page->profile, "%s:%u",
                                             prof_short_path(function->file), sums[i].at.line)
                       : prof_profile_printf(page->profile, "in %s", function->name);
        row.detail = sums[i].at.callee;
        prof_screen_add_row(page, row);
    }
    prof_screen_end_table(page, "lines");
}
