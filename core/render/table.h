/*
 * Tables that share one grid on a screen: four figures, then a name and a detail. Figures come
 * first so that no name, however wide, can push them out of line.
 */
#ifndef PROF_RENDER_TABLE_H
#define PROF_RENDER_TABLE_H

#include "render/quantity.h"

#include "base/buffer.h"

#define PROF_SCREEN_WIDTH 100
#define PROF_TABLE_FIGURES 4
#define PROF_TABLE_TEXT_WIDTH 59 /* for a name and its detail */

typedef struct {
    prof_quantity figures[PROF_TABLE_FIGURES];
    const char *name;   /* NULL for the empty line before a table */
    const char *detail; /* or NULL */
    bool is_function;
    bool is_script; /* a function too */
} prof_table_row;

/* Appends `rows`, an array of prof_table_row, as aligned lines. */
void prof_table_write(prof_buffer *out, const prof_buffer *rows);

#endif
