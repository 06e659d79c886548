/* What a picture or a page says about the capture itself, as lines of at most `width` columns. */
#ifndef PROF_RENDER_HEADING_H
#define PROF_RENDER_HEADING_H

#include "profile/summary.h"

/* Append the heading, or the notes in at most `max_lines` (2 or more). Both return their lines. */
size_t prof_heading_write(prof_buffer *out, const prof_profile *profile, const prof_view *view,
                          const prof_summary *summary, size_t width);
size_t prof_heading_write_notes(prof_buffer *out, const prof_profile *profile, size_t width,
                                size_t max_lines);

/* Appends " against 7" or its like, if `profile` is a difference. */
void prof_heading_name_base(prof_buffer *out, const prof_profile *profile);

#endif
