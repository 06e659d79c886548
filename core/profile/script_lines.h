/* Charges each sample to the script line that ran, or that called the native code that ran. */
#ifndef PROF_PROFILE_SCRIPT_LINES_H
#define PROF_PROFILE_SCRIPT_LINES_H

#include "profile/view.h"

/* No padding: it is used as a key. */
typedef struct {
    const char *callee; /* the builtin, library or wait that the line was in; NULL if none */
    uint32_t function;
    uint32_t line; /* 0 if unknown */
} prof_script_line;

typedef struct {
    prof_script_line at;
    int64_t total; /* in the view's unit */
    int64_t base_total;
} prof_script_line_total;

/* Sums into `rows` of prof_script_line_total, largest first; in a difference, largest change. */
bool prof_script_lines_sum(prof_buffer *rows, const prof_profile *profile, const prof_view *view);

/* Tells whether a function in `file` is the site's own: no builtin, and no wrapper of one. */
bool prof_is_own_script(const char *file);

/* Returns the place in `sites`, leaf first, of the innermost own script function, or `depth`. */
uint32_t prof_find_own_script(const prof_profile *profile, const uint32_t *sites, uint32_t depth);

/* Returns that function of `sample`, or NULL. */
const prof_function *prof_sample_script(const prof_profile *profile, const prof_sample *sample);

#endif
