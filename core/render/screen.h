/* A screen of format=text in the making, and its tables. text.c gives each its share of lines. */
#ifndef PROF_RENDER_SCREEN_H
#define PROF_RENDER_SCREEN_H

#include "profile/margin.h"
#include "profile/summary.h"
#include "render/table.h"

/* In the order in which they are shown. */
typedef enum {
    PROF_TEXT_SCRIPTS,
    PROF_TEXT_SCRIPT_LINES,
    PROF_TEXT_LOCATIONS,
    PROF_TEXT_GROUPS,
    PROF_TEXT_WAITERS,
    PROF_TEXT_WORKERS,
    PROF_TEXT_LIBRARIES,
    PROF_TEXT_FUNCTIONS,
    PROF_TEXT_END,
} prof_text_table;

typedef struct {
    prof_profile *profile;
    const prof_view *view;
    prof_summary summary;
    prof_buffer waiters; /* of prof_waiter_total */
    prof_buffer scripts; /* of prof_code_total; if there are any, the summary has only the native */
    prof_buffer places;  /* of prof_place */
    prof_unit unit;
    bool is_difference;
    size_t counts[PROF_TEXT_END]; /* rows worth showing */
    size_t lines[PROF_TEXT_END];  /* rows given to them, the one for the rest included */
    prof_buffer rows;             /* of prof_table_row */
    bool folds_locations;         /* each takes two lines */

    /* The table that is being added. */
    struct {
        prof_text_table table;
        size_t room; /* in rows */
        int64_t hidden;
        int64_t hidden_base;
    } open;
} prof_screen;

/* Format an amount in the view's unit, its share of the whole, and the title of its column. */
prof_quantity prof_screen_amount(const prof_screen *page, int64_t amount);
prof_quantity prof_screen_share(const prof_screen *page, int64_t amount);
prof_quantity prof_screen_amount_title(const prof_screen *page);

/* Return the two or three figures that every table starts with, and their titles. */
prof_table_row prof_screen_weigh_row(const prof_screen *page, int64_t amount, int64_t base);
prof_table_row prof_screen_weigh_titles(const prof_screen *page);

/* Sets the change from `base` to `amount`, with its margin, as the last figure of `row`. */
void prof_screen_end_with_change(const prof_screen *page, prof_table_row *row, int64_t amount,
                                 int64_t base);

/* Adds the `titles` of `table`, and returns how many rows fit. If not all, a line is kept spare. */
size_t prof_screen_begin_table(prof_screen *page, prof_text_table table, prof_table_row titles);

/* Tells whether that table has room for one more row. If not, adds its amounts to the rest. */
bool prof_screen_has_room(prof_screen *page, int64_t amount, int64_t base);

void prof_screen_add_row(prof_screen *page, prof_table_row row);

/* If rows had no room, adds their sum under the name "... 3 more WHAT". */
void prof_screen_end_table(prof_screen *page, const char *what);

/* The same with a `row` that the caller has summed. */
void prof_screen_add_rest(prof_screen *page, prof_text_table table, prof_table_row row,
                          const char *what);

void prof_screen_free(prof_screen *page);

/* Begins a screen, and fills its `counts`. False when out of memory; free it either way. */
bool prof_text_sum(prof_screen *page, prof_profile *profile, const prof_view *view);

void prof_text_add_table(prof_screen *page, prof_text_table table);

/* Tells whether the profile is a difference in which no function changed. */
bool prof_text_is_unchanged(const prof_screen *page);

/* Fills `scripts` and counts their lines, if scripts take a real share. False when out of memory.
 */
bool prof_text_sum_scripts(prof_screen *page);

void prof_text_add_script_lines(prof_screen *page);

/* Returns the figures of a location or a group, and their titles. */
prof_table_row prof_text_label_row(const prof_screen *page, const prof_label_total *sum);
prof_table_row prof_text_label_titles(const prof_screen *page);

/* Counts the locations, and chooses their layout. False when out of memory. */
bool prof_text_sum_locations(prof_screen *page);

void prof_text_add_locations(prof_screen *page);

/* Appends up to two lines on the activities, and returns their number. */
size_t prof_text_write_activities(prof_buffer *out, const prof_screen *page);

/* Sorts the workers, and returns how many to list: not the idle; in a difference, the troubled. */
size_t prof_text_count_workers(prof_screen *page);

void prof_text_add_workers(prof_screen *page);

/*
 * Appends up to three lines on the calls that most memory came through, and returns their number:
 * none for other events, or a difference. A table of functions cannot show these: a pool or a
 * wrapper takes all of the self column, and its caller is one of dozens with the same total.
 */
size_t prof_largest_write(prof_buffer *out, const prof_profile *profile, const prof_view *view,
                          size_t width);

#endif
