#include "render/incident.h"

#include <inttypes.h>
#include <string.h>

#include "base/parse.h"
#include "base/text.h"
#include "capture/incidents.h"
#include "render/quantity.h"

static void add_column(prof_buffer *out, const char *text)
{
    prof_buffer_puts(out, text[0] != '\0' ? "  " : "");
    prof_text_clean(out, text, strlen(text));
}

void prof_incident_write(prof_buffer *out, const prof_incident *incident, const char *base_url)
{
    static const char *const leads[PROF_INCIDENT_PROFILES] = {"", "before: ", "also: "};

    prof_buffer_printf(out, "%-6s", prof_incident_kind_names[incident->kind]);
    if (incident->duration_ns > 0) {
        prof_buffer_printf(out, "  %s%s", prof_time_of(incident->duration_ns).text,
                           incident->is_open ? " so far" : "");
    }
    if (incident->pid != 0) {
        prof_buffer_printf(out, "  pid %d", (int)incident->pid);
    }
    add_column(out, incident->location);
    add_column(out, incident->summary);
    if (incident->count > 1) {
        prof_buffer_printf(out, "  (%" PRIu32 " times, until %s)", incident->count,
                           prof_format_time(incident->last_unix_ns).text);
    }
    for (size_t i = 0; i < PROF_INCIDENT_PROFILES; i++) {
        if (incident->profiles[i] != 0) {
            prof_buffer_printf(out, "  %s%s/profiles/%" PRIu64, leads[i], base_url,
                               incident->profiles[i]);
        }
    }
}
