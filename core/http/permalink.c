#include "http/permalink.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"

static void put_parameter(prof_buffer *out, const char *name, const char *value)
{
    prof_buffer_printf(out, "&%s=", name);
    for (; *value != '\0'; value++) {
        prof_buffer_printf(out, strchr(PROF_PLAIN_IN_URL "/,", *value) != NULL ? "%c" : "%%%02X",
                           (unsigned char)*value);
    }
}

static void put_time(prof_buffer *out, const char *name, int64_t unix_ns)
{
    int64_t milliseconds = (unix_ns + PROF_MILLISECOND / 2) / PROF_MILLISECOND;

    prof_buffer_printf(out, "&%s=%" PRId64 ".%03" PRId64, name, milliseconds / 1000,
                       milliseconds % 1000);
}

void prof_permalink_write(prof_buffer *out, const prof_exchange *exchange)
{
    const prof_report *report = &exchange->report;
    const char *route = exchange->route->path;
    const char *format = prof_formats[report->format].name;

    prof_buffer_append(out, route, strcspn(route, "{"));
    prof_buffer_printf(out, "%s ", exchange->argument != NULL ? exchange->argument : "");
    if (exchange->route->params & PROF_PARAM(FROM)) {
        int64_t now = prof_clock_read(CLOCK_REALTIME);
        prof_buffer_printf(out, "%s?format=%s", route, format);
        put_time(out, "from", report->from_unix_ns);
        put_time(out, "until", report->until_unix_ns < now ? report->until_unix_ns : now);
    } else if (exchange->argument != NULL && strcasecmp(exchange->argument, "latest") != 0) {
        prof_buffer_printf(out, "/profiles/%s?format=%s", exchange->argument, format);
    } else if (report->capture != NULL && prof_capture_is_kept(report->capture)) {
        prof_buffer_printf(out, "/profiles/%" PRIu64 "?format=%s",
                           prof_handle_id(report->capture->handle), format);
    } else {
        return;
    }
    for (prof_param param = 0; param < PROF_PARAM_END; param++) {
        if (param != PROF_PARAM_FORMAT && param != PROF_PARAM_LABEL &&
            PROF_VIEW_PARAMS >> param & 1 && exchange->params.typed[param] != NULL) {
            put_parameter(out, prof_param_table[param].name, exchange->params.typed[param]);
        }
    }
    for (size_t i = 0; i < report->view.tag_filter_count; i++) {
        put_parameter(out, prof_param_table[PROF_PARAM_LABEL].name, report->view.tag_filters[i]);
    }
}
