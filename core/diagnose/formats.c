/* A diagnosis as text and as JSON. */
#include "diagnose/diagnosis.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/json.h"
#include "base/parse.h"
#include "host/host.h"
#include "render/columns.h"
#include "render/heading.h"
#include "render/quantity.h"
#include "render/table.h"

#define MOST_ACTIVITIES 4

static void write_load(const prof_evidence *evidence, prof_buffer *out)
{
    const prof_summary *cpu = &evidence->summaries[PROF_SOURCE_CPU];
    const prof_label_total *rows = PROF_ITEMS(&cpu->activities, prof_label_total);
    size_t count = PROF_ITEM_COUNT(&cpu->activities, prof_label_total);
    prof_buffer line = {0};

    prof_buffer_printf(&line, "%" PRId64 " request%s, %s of CPU", evidence->requests,
                       evidence->requests == 1 ? "" : "s", prof_time_of(cpu->total).text);
    for (size_t i = 0; i < count && i < MOST_ACTIVITIES && rows[i].total > cpu->total / 100; i++) {
        prof_buffer_printf(&line, "%s %s %.0f%%", i == 0 ? ":" : ",",
                           prof_activity_names[rows[i].labels.activity],
                           100 * (double)rows[i].total / (double)cpu->total);
    }
    prof_columns_wrap(out, "", prof_buffer_text(&line), PROF_SCREEN_WIDTH, SIZE_MAX);
    out->failed |= line.failed;
    prof_buffer_free(&line);
}

static void write_finding(const prof_finding *finding, size_t rank, prof_buffer *out)
{
    char number[24];
    char indent[24];
    int width = snprintf(number, sizeof(number), "%zu. ", rank);

    snprintf(indent, sizeof(indent), "%*s", width, "");
    prof_buffer_putc(out, '\n');
    prof_columns_wrap(out, number, finding->summary, PROF_SCREEN_WIDTH, SIZE_MAX);
    prof_columns_wrap(out, indent, finding->advice, PROF_SCREEN_WIDTH, SIZE_MAX);
    /* Never folded, so that it can be copied. */
    prof_buffer_printf(out, "%sEvidence: %s\n", indent, finding->url);
}

bool prof_diagnosis_write_text(prof_diagnosis *diagnosis, prof_buffer *out)
{
    const prof_evidence *evidence = &diagnosis->evidence;

    prof_buffer_printf(out, "Diagnosis of %s over %s, from %zu worker%s\n",
                       prof_process.host.software, prof_time_of(evidence->duration_ns).text,
                       evidence->workers, evidence->workers == 1 ? "" : "s");
    if (evidence->sources & PROF_SOURCE_BIT(CPU)) {
        write_load(evidence, out);
    }
    prof_buffer_printf(out, "\n%s\n", diagnosis->verdict);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&diagnosis->findings, prof_finding); i++) {
        write_finding(&PROF_ITEMS(&diagnosis->findings, prof_finding)[i], i + 1, out);
    }
    if (diagnosis->texts.notes.length > 0) {
        prof_buffer_putc(out, '\n');
        prof_heading_write_notes(out, &diagnosis->texts, PROF_SCREEN_WIDTH, SIZE_MAX);
    }
    return !out->failed;
}

static void add_integer_or_null(prof_json parent, const char *name, int64_t value, bool is_known)
{
    prof_stat_json(parent, name, is_known ? value : PROF_UNKNOWN);
}

static void add_finding(prof_json object, const prof_finding *finding)
{
    prof_json_text(object, "rule", finding->rule->name);
    prof_json_text(object, "summary", finding->summary);
    prof_json_text(object, "what", finding->what);

    prof_json where = prof_json_object(object, "where");
    prof_json_text(where, "server", finding->server);
    prof_json_text(where, "location", finding->location);
    prof_json_text(where, "file", finding->file);
    add_integer_or_null(where, "line", finding->line, finding->file != NULL);

    prof_json amount = prof_json_object(object, "amount");
    prof_json_text(amount, "text", finding->amount);
    prof_json_integer(amount, "value", finding->value);
    prof_json_text(amount, "unit", prof_unit_name(finding->unit));
    if (finding->share > 0) {
        prof_json_decimal(amount, "share", finding->share, 3);
    } else {
        prof_json_text(amount, "share", NULL);
    }
    prof_json_text(object, "advice", finding->advice);
    prof_json_text(object, "evidence", finding->url);
    prof_json_decimal(object, "score", finding->score, 3);
}

bool prof_diagnosis_write_json(prof_diagnosis *diagnosis, prof_buffer *out)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    const prof_buffer *notes = &diagnosis->texts.notes;
    bool has_cpu = evidence->sources & PROF_SOURCE_BIT(CPU);
    prof_json document = prof_json_begin(out);

    prof_json_text(document, "server", prof_process.host.software);
    prof_json_text(document, "started", prof_format_time(evidence->started_unix_ns).text);
    prof_json_seconds(document, "duration_seconds", evidence->duration_ns);
    prof_json_integer(document, "workers", (int64_t)evidence->workers);
    add_integer_or_null(document, "requests", evidence->requests, has_cpu);
    add_integer_or_null(document, "cpu_ns", evidence->summaries[PROF_SOURCE_CPU].total, has_cpu);
    add_integer_or_null(document, "cpu_samples", evidence->summaries[PROF_SOURCE_CPU].samples,
                        has_cpu);
    prof_json_text(document, "status", diagnosis->status);
    prof_json_text(document, "verdict", diagnosis->verdict);

    prof_json array = prof_json_array(document, "findings");
    for (size_t i = 0; i < PROF_ITEM_COUNT(&diagnosis->findings, prof_finding); i++) {
        add_finding(prof_json_object(array, NULL),
                    &PROF_ITEMS(&diagnosis->findings, prof_finding)[i]);
    }
    array = prof_json_array(document, "recorded");
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        if (evidence->sources >> source & 1) {
            prof_json_text(array, NULL, prof_events[prof_sources[source].event].name);
        }
    }
    array = prof_json_array(document, "notes");
    for (size_t i = 0; i < PROF_ITEM_COUNT(notes, const char *); i++) {
        prof_json_text(array, NULL, PROF_ITEMS(notes, const char *)[i]);
    }
    return prof_json_finish(document);
}
