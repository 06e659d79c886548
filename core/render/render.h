/*
 * The formats, one file each. A renderer appends a symbolized and filtered profile to `out`, and
 * returns false when out of memory. It runs in the render thread, whose locale is "C".
 */
#ifndef PROF_RENDER_RENDER_H
#define PROF_RENDER_RENDER_H

#include "profile/view.h"

typedef bool prof_renderer(prof_profile *profile, const prof_view *view, prof_buffer *out);

prof_renderer prof_render_pprof;
prof_renderer prof_render_text;
prof_renderer prof_render_json;
prof_renderer prof_render_collapsed;
prof_renderer prof_render_svg;
prof_renderer prof_render_html;
prof_renderer prof_render_dot;

#endif
