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

/* These two show no labels and no difference, and this one only cpu, heap and alloc. */
prof_renderer prof_render_raw;
prof_renderer prof_render_go_text;

/* pprof within the limits that Pyroscope has by default. The second opens on alloc_space. */
#define PROF_SCRAPE_MOST_SAMPLES 16000
#define PROF_SCRAPE_MOST_BYTES ((size_t)4000000)
prof_renderer prof_render_scrape;
prof_renderer prof_render_allocs_scrape;

#endif
