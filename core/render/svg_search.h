/* What an SVG that leaves frames out needs to give a search its true share. */
#ifndef PROF_RENDER_SVG_SEARCH_H
#define PROF_RENDER_SVG_SEARCH_H

#include "profile/view.h"

/*
 * Appends to `out` the functions in each stack of `profile`, for web/svg/search.js. Out of memory,
 * it marks `out` as failed.
 */
void prof_svg_put_search_index(prof_buffer *out, prof_profile *profile, const prof_view *view);

#endif
