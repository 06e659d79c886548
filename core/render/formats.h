/* The table of formats, which the parameter `format` chooses from. */
#ifndef PROF_RENDER_FORMATS_H
#define PROF_RENDER_FORMATS_H

#include "render/render.h"

#define PROF_TYPE_TEXT "text/plain; charset=utf-8"
#define PROF_TYPE_JSON "application/json"
#define PROF_TYPE_HTML "text/html; charset=utf-8"
#define PROF_TYPE_BINARY "application/octet-stream"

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

    /* What Go's protocol answers. */
    PROF_FORMAT_SCRAPE = PROF_FORMAT_END,
    PROF_FORMAT_ALLOCS_SCRAPE,
    PROF_FORMAT_GO_TEXT,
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

#endif
