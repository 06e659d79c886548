/*
 * Tables that share one grid on a screen: four figures, then a name and a detail. Figures come
 * first so that no name, however wide, can push them out of line. In a difference the first
 * and the last figure are changes, and each has its margin beside it.
 */
#ifndef PROF_RENDER_TABLE_H
#define PROF_RENDER_TABLE_H

#include "render/quantity.h"

#include "base/buffer.h"

#define PROF_SCREEN_WIDTH 100
#define PROF_TABLE_FIGURES 4

/* Follows a change that is within its margin. */
#define PROF_CHANCE_MARK "?"
#define PROF_CHANCE_LEGEND                                                                         \
    PROF_CHANCE_MARK " marks a change within chance: it is inside its margin of 3 standard "       \
                     "errors."

typedef struct {
    prof_quantity size;
    bool is_chance;
} prof_table_margin;

typedef struct {
    prof_quantity figures[PROF_TABLE_FIGURES];
    prof_table_margin margins[2];
    const char *name;   /* NULL for the empty line before a table */
    const char *detail; /* or NULL */
    bool is_function;
    bool is_script; /* a function too */
} prof_table_row;

/* Returns the columns that are left for a name and its detail. */
size_t prof_table_text_width(bool has_margins);

/* Appends `rows`, an array of prof_table_row, as aligned lines. */
void prof_table_write(prof_buffer *out, const prof_buffer *rows, bool has_margins);

#endif
