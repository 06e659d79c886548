/* The activities and the table of locations in format=text. */
#include "render/screen.h"

#include <math.h>

#include "profile/places.h"
#include "render/columns.h"

#define MOST_ACTIVITY_LINES 2
#define GAP 2

/* If this many locations cannot each have a single line, all take two. */
#define LEADING_ROWS 8

enum {
    LOCATION,
    SERVER,
    ACTIVITY,
    CONFIG,
    COLUMNS
};

typedef struct {
    const char *texts[COLUMNS];
} cells;

static const cells titles = {{"LOCATION", "SERVER", "ACTIVITY", "CONFIG"}};

/* "compression 92%" of `whole`, or in a difference "compression +1.20 s +/- 300 ms". */
static const char *describe_activity(const prof_screen *page, const prof_label_total *sum,
                                     int64_t whole)
{
    const char *name = prof_activity_names[sum->labels.activity];

    if (page->is_difference) {
        prof_change change = prof_compare(page->profile->noise, sum->total, sum->base_total);

        return prof_profile_printf(page->profile, "%s %s +/- %s", name,
                                   prof_change_of(sum->total - sum->base_total, page->unit).text,
                                   prof_screen_amount(page, llround(change.margin)).text);
    }
    return prof_profile_printf(page->profile, "%s %.0f%%", name,
                               100 * (double)sum->total / (double)whole);
}

/* In a difference, activities are shown only if they changed by more than chance. */
static bool is_notable(const prof_screen *page, const prof_label_total *sum, int64_t whole)
{
    prof_change change = prof_compare(page->profile->noise, sum->total, sum->base_total);

    return page->is_difference ? change.amount != 0 && !change.is_chance : sum->total > whole / 200;
}

size_t prof_text_write_activities(prof_buffer *out, const prof_screen *page)
{
    const prof_label_total *sums = PROF_ITEMS(&page->summary.activities, prof_label_total);
    int64_t whole = page->summary.total;
    prof_buffer list = {0};

    for (size_t i = 0; i < PROF_ITEM_COUNT(&page->summary.activities, prof_label_total); i++) {
        if (is_notable(page, &sums[i], whole)) {
            prof_buffer_printf(&list, "%s%s", list.length > 0 ? ", " : "",
                               describe_activity(page, &sums[i], whole));
        }
    }
    size_t lines = prof_columns_wrap(out, "Activities: ", prof_buffer_text(&list),
                                     PROF_SCREEN_WIDTH, MOST_ACTIVITY_LINES);
    out->failed |= list.failed;
    prof_buffer_free(&list);
    return lines;
}

static cells cells_of(const prof_screen *page, const prof_label_total *sum)
{
    const prof_label_total *largest = prof_summary_main_activity(&page->summary, &sum->labels);
    bool has_activity = largest != NULL && is_notable(page, largest, sum->total);

    /* Margins leave less room. */
    if (page->is_difference) {
        return (cells){{sum->labels.location, sum->labels.server,
                        has_activity ? prof_activity_names[largest->labels.activity] : "", ""}};
    }
    return (cells){{
        [LOCATION] = sum->labels.location,
        [SERVER] = sum->labels.server,
        [ACTIVITY] = has_activity ? describe_activity(page, largest, sum->total) : "",
        [CONFIG] = prof_places_text(&page->places, page->profile, &sum->labels),
    }};
}

/* Widens `widths` for `row`, unless the line would then be too long. An unused column has 0. */
static bool make_room(size_t widths[COLUMNS], cells row, size_t room)
{
    size_t wider[COLUMNS];
    size_t line = 0;

    for (size_t i = 0; i < COLUMNS; i++) {
        size_t own = prof_columns_width(row.texts[i]);
        size_t title = own > 0 ? prof_columns_width(titles.texts[i]) : 0;

        own = own > title ? own : title;
        wider[i] = own > widths[i] ? own : widths[i];
        line += wider[i] > 0 ? wider[i] + GAP : 0;
    }
    for (size_t i = 0; i < COLUMNS && line <= room + GAP; i++) {
        widths[i] = wider[i];
    }
    return line <= room + GAP;
}

/* Sets `widths` for the first `count` locations, and tells whether all of them fit. */
static bool measure(const prof_screen *page, size_t count, size_t widths[COLUMNS])
{
    const prof_label_total *sums = PROF_ITEMS(&page->summary.locations, prof_label_total);
    bool all_fit = true;

    for (size_t i = 0; i < count && i < page->counts[PROF_TEXT_LOCATIONS]; i++) {
        all_fit &=
            make_room(widths, cells_of(page, &sums[i]), prof_table_text_width(page->is_difference));
    }
    return all_fit;
}

bool prof_text_sum_locations(prof_screen *page)
{
    size_t widths[COLUMNS] = {0};

    page->counts[PROF_TEXT_LOCATIONS] = PROF_ITEM_COUNT(&page->summary.locations, prof_label_total);
    if (!prof_places_load(&page->places, page->profile)) {
        return false;
    }
    page->folds_locations = !measure(page, LEADING_ROWS, widths);
    return true;
}

static const char *join(prof_screen *page, cells row, const size_t widths[COLUMNS])
{
    prof_buffer line = {0};
    size_t start = 0;

    for (size_t i = 0; i < COLUMNS; i++) {
        if (widths[i] > 0 && row.texts[i][0] != '\0') {
            prof_buffer_printf(&line, "%*s",
                               (int)(start - prof_columns_width(prof_buffer_text(&line))), "");
            prof_columns_fit(&line, row.texts[i], widths[i]);
        }
        start += widths[i] > 0 ? widths[i] + GAP : 0;
    }
    const char *joined = prof_profile_text(page->profile, prof_buffer_text(&line));
    page->rows.failed |= line.failed;
    prof_buffer_free(&line);
    return joined;
}

static void add_folded(prof_screen *page, prof_table_row row, cells texts)
{
    const char *activity = texts.texts[ACTIVITY];
    const char *config = texts.texts[CONFIG];

    row.name = texts.texts[LOCATION];
    row.detail = texts.texts[SERVER];
    prof_screen_add_row(page, row);
    if (*activity != '\0' || *config != '\0') {
        const char *comma = *activity != '\0' && *config != '\0' ? ", " : "";

        row = (prof_table_row){
            .name = prof_profile_printf(page->profile, "  %s%s%s", activity, comma, config)};
        prof_screen_add_row(page, row);
    }
}

void prof_text_add_locations(prof_screen *page)
{
    const prof_label_total *sums = PROF_ITEMS(&page->summary.locations, prof_label_total);
    prof_table_row row = prof_text_label_titles(page);
    size_t widths[COLUMNS] = {0};

    measure(page, page->lines[PROF_TEXT_LOCATIONS], widths);
    row.name = page->folds_locations ? titles.texts[LOCATION] : join(page, titles, widths);
    row.detail = page->folds_locations ? titles.texts[SERVER] : NULL;
    prof_screen_begin_table(page, PROF_TEXT_LOCATIONS, row);
    for (size_t i = 0; i < page->counts[PROF_TEXT_LOCATIONS]; i++) {
        if (!prof_screen_has_room(page, sums[i].total, sums[i].base_total)) {
            continue;
        }
        row = prof_text_label_row(page, &sums[i]);
        if (page->folds_locations) {
            add_folded(page, row, cells_of(page, &sums[i]));
        } else {
            row.name = join(page, cells_of(page, &sums[i]), widths);
            prof_screen_add_row(page, row);
        }
    }
    prof_screen_end_table(page, "locations");
}
