/* The table of formats, which the parameter `format` chooses from. */
#include "render/render.h"

const prof_format_info prof_formats[PROF_FORMAT_ALL_END] = {
    [PROF_FORMAT_PPROF] = {"pprof", PROF_TYPE_BINARY, "pb.gz", prof_render_pprof,
                           .is_download = true, .has_lines = true, .has_allocated = true},
    [PROF_FORMAT_TEXT] = {"text", PROF_TYPE_TEXT, "txt", .render = prof_render_text},
    [PROF_FORMAT_JSON] = {"json", PROF_TYPE_JSON, "json", .render = prof_render_json},
    [PROF_FORMAT_COLLAPSED] = {"collapsed", PROF_TYPE_TEXT, "collapsed",
                               .render = prof_render_collapsed},
    [PROF_FORMAT_SVG] = {"svg", "image/svg+xml", "svg", prof_render_svg, .has_script = true},
    [PROF_FORMAT_HTML] = {"html", PROF_TYPE_HTML, "html", prof_render_html, .has_script = true},
    [PROF_FORMAT_DOT] = {"dot", "text/vnd.graphviz; charset=utf-8", "dot", prof_render_dot,
                         .is_download = true},
    [PROF_FORMAT_RAW] = {"raw", PROF_TYPE_BINARY, "prof", prof_render_raw, .is_download = true,
                         .has_allocated = true, .is_legacy = true},
    [PROF_FORMAT_SCRAPE] = {"pprof", PROF_TYPE_BINARY, "pb.gz", prof_render_scrape,
                            .is_download = true, .has_lines = true, .has_allocated = true},
    [PROF_FORMAT_ALLOCS_SCRAPE] = {"pprof", PROF_TYPE_BINARY, "pb.gz", prof_render_allocs_scrape,
                                   .is_download = true, .has_lines = true, .has_allocated = true},
    [PROF_FORMAT_GO_TEXT] = {"Go's text", PROF_TYPE_TEXT, "txt", prof_render_go_text,
                             .has_lines = true, .has_allocated = true, .is_legacy = true},
    [PROF_FORMAT_VIEWER_DATA] = {"html", PROF_TYPE_HTML, "html", .render = prof_render_viewer_data},
};
