/*
 * Names the calls that most memory came through. A table of functions cannot: a pool or a wrapper
 * takes all of the self column, and its caller is one of dozens with the same total.
 */
#ifndef PROF_RENDER_LARGEST_H
#define PROF_RENDER_LARGEST_H

#include "profile/view.h"

/* Appends up to three lines and returns their number: none for other events, or a difference. */
size_t prof_largest_write(prof_buffer *out, const prof_profile *profile, const prof_view *view,
                          size_t width);

#endif
