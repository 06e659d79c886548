#include "http/permalink.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

static void put_time(prof_buffer *out, const char *name, int64_t unix_ns)
{
    int64_t milliseconds = (unix_ns + PROF_MILLISECOND / 2) / PROF_MILLISECOND;

    prof_buffer_printf(out, "&%s=%" PRId64 ".%03" PRId64, name, milliseconds / 1000,
                       milliseconds % 1000);
}

static void put_view(prof_buffer *out, const prof_params *params)
{
    const prof_view *view = &params->view;
    /* Of a parameter that may be repeated, `typed` has only the last. */
    const prof_param_set single =
        PROF_VIEW_PARAMS & ~(PROF_PARAM(FORMAT) | PROF_PARAM(GROUP) | PROF_PARAM(LABEL));

    for (size_t i = 0; i < view->group_count; i++) {
        prof_text_put_parameter(out, "group", prof_group_name(view, view->groups[i]));
    }
    for (size_t i = 0; i < view->tag_filter_count; i++) {
        prof_text_put_parameter(out, "label", view->tag_filters[i]);
    }
    for (prof_param param = 0; param < PROF_PARAM_END; param++) {
        if (single >> param & 1 && params->typed[param] != NULL) {
            prof_text_put_parameter(out, prof_param_table[param].name, params->typed[param]);
        }
    }
}

void prof_permalink_write(prof_buffer *out, const prof_exchange *exchange)
{
    const prof_report *report = &exchange->report;
    const char *route = exchange->route->path;
    const char *format = prof_formats[report->format].name;
    bool is_kept = report->capture != NULL && prof_capture_is_kept(report->capture);
    uint64_t id = is_kept ? prof_handle_id(report->capture->handle) : report->saved_id;

    prof_buffer_append(out, route, strcspn(route, "{"));
    prof_buffer_printf(out, "%s ", exchange->argument != NULL ? exchange->argument : "");
    if (exchange->route->params & PROF_PARAM(FROM)) {
        int64_t now = prof_clock_read(CLOCK_REALTIME);
        prof_buffer_printf(out, "%s?format=%s", route, format);
        put_time(out, "from", report->from_unix_ns);
        put_time(out, "until", report->until_unix_ns < now ? report->until_unix_ns : now);
    } else if (id != 0) {
        prof_buffer_printf(out, "/profiles/%" PRIu64 "?format=%s", id, format);
    } else {
        return;
    }
    put_view(out, &exchange->params);
}
