/*
 * The formats, one file each, and their table. A renderer appends a symbolized and filtered profile
 * to `out`, and returns false when out of memory. It runs in the render thread, whose locale is
 * "C".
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

/* The elements that hold a profile for the viewer, for a page that has several. */
prof_renderer prof_render_viewer_data;

/* These two show no labels and no difference. The first shows only cpu, heap and alloc. */
prof_renderer prof_render_raw;
prof_renderer prof_render_go_text;

/* pprof within the limits that Pyroscope has by default. The second opens on alloc_space. */
#define PROF_SCRAPE_MOST_SAMPLES 16000
#define PROF_SCRAPE_MOST_BYTES ((size_t)2000000) /* its burst is 2 MiB, with the labels */
#define PROF_SCRAPE_MOST_LABELS 1000             /* each makes up to four of its 5,000 series */
prof_renderer prof_render_scrape;
prof_renderer prof_render_allocs_scrape;

#define PROF_TYPE_TEXT "text/plain; charset=utf-8"
#define PROF_TYPE_JSON "application/json"
#define PROF_TYPE_HTML "text/html; charset=utf-8"
#define PROF_TYPE_BINARY "application/octet-stream"

/* The rows of prof_formats. */
typedef enum {
    PROF_FORMAT_PPROF,
    PROF_FORMAT_TEXT,
    PROF_FORMAT_JSON,
    PROF_FORMAT_COLLAPSED,
    PROF_FORMAT_SVG,
    PROF_FORMAT_HTML,
    PROF_FORMAT_DOT,
    PROF_FORMAT_RAW,
    PROF_FORMAT_END, /* of those that `format` can ask for */

    /* What Go's protocol answers with. */
    PROF_FORMAT_SCRAPE = PROF_FORMAT_END,
    PROF_FORMAT_ALLOCS_SCRAPE,
    PROF_FORMAT_GO_TEXT,

    PROF_FORMAT_VIEWER_DATA, /* part of a diagnosis's page */
    PROF_FORMAT_ALL_END,
} prof_format;

typedef struct {
    const char *name;
    const char *content_type;
    const char *extension;
    prof_renderer *render;
    bool is_download; /* a browser cannot show it */
    bool has_script;
    bool has_lines;
    bool has_allocated; /* it shows what a heap capture allocated beside what is live */
    bool is_legacy;     /* stacks of addresses, and nothing else */
} prof_format_info;

extern const prof_format_info prof_formats[PROF_FORMAT_ALL_END];

static inline bool prof_format_shows(prof_format format, prof_event event)
{
    return format != PROF_FORMAT_RAW || event == PROF_EVENT_CPU ||
           prof_events[event].unit == PROF_UNIT_BYTES;
}

#endif
