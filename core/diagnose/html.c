/*
 * A diagnosis as one offline page. web/diagnosis/main.js draws it from two JSON documents: the
 * diagnosis, and its attachments. Each profile is an element that the viewer can read.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/parse.h"
#include "capture/incidents.h"
#include "capture/slots.h"
#include "diagnose/diagnosis.h"
#include "directory/files.h"
#include "render/incident.h"
#include "report/report.h"
#include "web/assets.h"
#include "web/page.h"
#include "worker/start.h"

#define MOST_INCIDENTS 20
#define MOST_INCIDENT_GRAPHS 8 /* each is loaded and named, which keeps the answer waiting */

typedef struct {
    prof_diagnosis *diagnosis;
    prof_buffer profiles; /* their elements */
    prof_buffer scratch;
    size_t incident_graphs;
    bool failed; /* out of memory */
} page;

static const char *const part_titles[PROF_SOURCE_END] = {
    [PROF_SOURCE_CPU] = "CPU",   [PROF_SOURCE_LATENCY] = "Latency",  [PROF_SOURCE_BLOCK] = "Waits",
    [PROF_SOURCE_HEAP] = "Heap", [PROF_SOURCE_SCHED] = "Scheduling",
};

static prof_buffer *empty_scratch(page *file)
{
    file->failed |= file->scratch.failed;
    prof_buffer_truncate(&file->scratch, 0);
    return &file->scratch;
}

/* Makes the scratch buffer, which holds the viewer's data, the element of the capture `id`. */
static void add_graph(page *file, uint64_t id)
{
    prof_buffer_printf(&file->profiles, "<div id=\"profile-%" PRIu64 "\" hidden>\n", id);
    prof_buffer_append(&file->profiles, file->scratch.data, file->scratch.length);
    prof_buffer_puts(&file->profiles, "</div>\n");
}

static void add_profile(page *file, prof_json part, prof_profile *profile)
{
    const prof_view view = {0};
    bool has_graph = prof_profile_sample_count(profile) > 0;

    file->failed |= !prof_view_filter(profile, &view);
    if (has_graph) {
        file->failed |= !prof_render_viewer_data(profile, &view, empty_scratch(file));
        add_graph(file, profile->id);
    }
    file->failed |= !prof_render_text(profile, &view, empty_scratch(file));
    file->failed |= prof_profile_failed(profile);
    prof_json_printf(part, "id", "%" PRIu64, profile->id);
    prof_json_text(part, "text", prof_buffer_text(&file->scratch));
    prof_json_bool(part, "hasGraph", has_graph);
}

static void add_sched(page *file, prof_json part)
{
    const prof_stats_report *loaded = &file->diagnosis->evidence.sched;
    prof_stats_report report = {.capture = loaded->capture,
                                .flags = loaded->flags,
                                .is_text = true,
                                .out = empty_scratch(file)};
    prof_error why;
    bool is_written = prof_stats_report_write(&report, &why);

    file->failed |= !is_written && why.cause == PROF_NO_MEMORY;
    prof_json_text(part, "id", "sched");
    prof_json_text(part, "text", is_written ? prof_buffer_text(&file->scratch) : why.message);
    prof_json_bool(part, "hasGraph", false);
}

static void add_parts(page *file, prof_json parts)
{
    prof_evidence *evidence = &file->diagnosis->evidence;

    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        if ((evidence->sources & (1U << source)) == 0) {
            continue;
        }
        prof_json part = prof_json_object(parts, NULL);
        prof_json_text(part, "title", part_titles[source]);
        if (source < PROF_SOURCE_PROFILES) {
            add_profile(file, part, &evidence->profiles[source]);
        } else {
            add_sched(file, part);
        }
    }
}

/* Lists the capture `id` in `graphs`, unless it is no longer kept. */
static void add_incident_graph(page *file, prof_json graphs, uint64_t id, bool is_base)
{
    prof_report report = {.format = PROF_FORMAT_VIEWER_DATA};
    prof_error why;

    if (!prof_find_capture((int64_t)id, &report.capture, &why)) {
        if (!prof_has_directory()) {
            return;
        }
        report.saved_id = id;
    }
    if (prof_report_write(&report, empty_scratch(file), &why)) {
        prof_json graph = prof_json_object(graphs, NULL);
        prof_json_printf(graph, "id", "%" PRIu64, id);
        prof_json_printf(graph, "title", "%s profile%s", prof_events[report.event].title,
                         is_base ? " of the time before" : "");
        add_graph(file, id);
        file->incident_graphs++;
    } else {
        file->failed |= why.cause == PROF_NO_MEMORY;
    }
    if (report.capture != NULL) {
        prof_capture_unpin(report.capture);
    }
}

static void add_incident(page *file, prof_json object, const prof_incident *incident)
{
    prof_incident without_links = *incident;
    prof_json graphs = prof_json_array(object, "graphs");

    memset(without_links.profiles, 0, sizeof(without_links.profiles));
    prof_incident_write(empty_scratch(file), &without_links, "");
    prof_json_text(object, "text", prof_buffer_text(&file->scratch));
    prof_json_text(object, "started", prof_format_time(incident->started_unix_ns).text);
    for (size_t i = 0; i < PROF_INCIDENT_PROFILES; i++) {
        if (incident->profiles[i] != 0 && file->incident_graphs < MOST_INCIDENT_GRAPHS) {
            add_incident_graph(file, graphs, incident->profiles[i], i == PROF_INCIDENT_BASE);
        }
    }
}

static int newest_first(const void *left, const void *right)
{
    int64_t a = ((const prof_incident *)left)->started_unix_ns;
    int64_t b = ((const prof_incident *)right)->started_unix_ns;

    return (a < b) - (a > b);
}

static void add_incidents(page *file, prof_json root)
{
    prof_json array = prof_json_array(root, "incidents");
    prof_buffer list = {0};
    prof_incident each;

    for (uint32_t at = 0; prof_incidents_next(&at, &each);) {
        prof_buffer_append(&list, &each, sizeof(each));
    }
    size_t count = PROF_ITEM_COUNT(&list, prof_incident);
    size_t listed = count < MOST_INCIDENTS ? count : MOST_INCIDENTS;
    prof_buffer_sort(&list, sizeof(each), newest_first);
    for (size_t i = 0; i < listed; i++) {
        add_incident(file, prof_json_object(array, NULL), &PROF_ITEMS(&list, prof_incident)[i]);
    }
    prof_json_integer(root, "olderIncidents", (int64_t)(count - listed));
    file->failed |= list.failed;
    prof_buffer_free(&list);
}

static bool write_attachments(page *file, prof_buffer *out)
{
    prof_json root = prof_json_begin(out);
    struct utsname host = {0};

    (void)uname(&host);
    prof_json_text(root, "hostname", host.nodename);
    prof_json_printf(root, "system", "%s %s %s", host.sysname, host.release, host.machine);
    prof_json_text(root, "version", PROF_VERSION);
    add_parts(file, prof_json_array(root, "parts"));
    add_incidents(file, root);
    return prof_json_finish(root) && !file->failed && !file->scratch.failed &&
           !file->profiles.failed;
}

bool prof_diagnosis_write_html(prof_diagnosis *diagnosis, prof_buffer *out)
{
    enum {
        TEXT,
        DIAGNOSIS,
        ATTACHMENTS,
        COUNT
    };
    page file = {.diagnosis = diagnosis};
    prof_buffer plain[COUNT] = {0};
    prof_buffer escaped[COUNT] = {0};

    out->failed |= !prof_diagnosis_write_text(diagnosis, &plain[TEXT]) ||
                   !prof_diagnosis_write_json(diagnosis, &plain[DIAGNOSIS]) ||
                   !write_attachments(&file, &plain[ATTACHMENTS]);
    prof_page_escape(&escaped[TEXT], plain[TEXT].data, plain[TEXT].length);
    prof_page_escape_json(&escaped[DIAGNOSIS], prof_buffer_text(&plain[DIAGNOSIS]));
    prof_page_escape_json(&escaped[ATTACHMENTS], prof_buffer_text(&plain[ATTACHMENTS]));
    const prof_page_slot slots[] = {
        {"style", prof_diagnosis_style},
        {"text", prof_buffer_text(&escaped[TEXT])},
        {"viewer", prof_viewer_body},
        {"diagnosis", prof_buffer_text(&escaped[DIAGNOSIS])},
        {"attachments", prof_buffer_text(&escaped[ATTACHMENTS])},
        {"profiles", prof_buffer_text(&file.profiles)},
        {"viewer_script", prof_viewer_script},
        {"script", prof_diagnosis_script},
        {0},
    };
    prof_page_fill(out, prof_diagnosis_page, slots);
    for (size_t i = 0; i < COUNT; i++) {
        out->failed |= escaped[i].failed;
        prof_buffer_free(&plain[i]);
        prof_buffer_free(&escaped[i]);
    }
    prof_buffer_free(&file.profiles);
    prof_buffer_free(&file.scratch);
    return !out->failed;
}
