/* Fitting the profile's text, which is printable UTF-8, into a terminal's columns. */
#ifndef PROF_RENDER_COLUMNS_H
#define PROF_RENDER_COLUMNS_H

#include "base/buffer.h"

/* Estimates the columns of `text`, in any locale: East Asian and emoji take two, accents none. */
size_t prof_columns_width(const char *text);

/* Appends `text`, with "..." for its middle if it is wider than `width`, which is at least 4. */
void prof_columns_fit(prof_buffer *out, const char *text, size_t width);

/* Appends a function's `name` in `width` columns. C++ drops parameters, then template arguments. */
void prof_columns_fit_function(prof_buffer *out, const char *name, size_t width);

/* The same for a script's function, which drops its namespace, then its folder, then its class. */
void prof_columns_fit_script(prof_buffer *out, const char *name, size_t width);

/*
 * Appends `text` as whole lines, broken at spaces where possible. The first starts with `prefix`
 * and the others with as many spaces. Returns their number; "..." ends the last if it is too few.
 */
size_t prof_columns_wrap(prof_buffer *out, const char *prefix, const char *text, size_t width,
                         size_t max_lines);

#endif
