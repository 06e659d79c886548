/* What a picture or a page says about the capture itself, as lines of at most `width` columns. */
#ifndef PROF_RENDER_HEADING_H
#define PROF_RENDER_HEADING_H

#include "profile/summary.h"
#include "render/quantity.h"

/* Both return the number of lines. The notes take at most `max_lines`, which is at least 2. */
size_t prof_heading_write(prof_buffer *out, const prof_profile *profile, const prof_view *view,
                          const prof_summary *summary, size_t width);
size_t prof_heading_write_notes(prof_buffer *out, const prof_profile *profile, size_t width,
                                size_t max_lines);

/* "12.5%", or "-" if there is no whole. */
prof_quantity prof_share_of(int64_t part, int64_t whole);

/* Like prof_quantity_of, with a plus sign for growth. */
prof_quantity prof_change_of(int64_t change, prof_unit unit);

/* "+12.5%"; "new" from nothing, and "x35" where a percentage would be hard to read. */
prof_quantity prof_growth_of(double before, double after);

#endif
