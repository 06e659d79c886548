#include "diagnose/diagnosis.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "diagnose/caveats.h"
#include "diagnose/cpu.h"
#include "profile/places.h"

static const char *take_text(prof_diagnosis *diagnosis, prof_buffer *buffer)
{
    const char *text = prof_profile_text(&diagnosis->texts, prof_buffer_text(buffer));

    diagnosis->texts.scratch.failed |= buffer->failed;
    prof_buffer_free(buffer);
    return text;
}

/* Returns the diagnosis's own copy of a label, or NULL if that names nothing. */
static const char *label_of(prof_diagnosis *diagnosis, const char *label)
{
    return label == NULL || strcmp(label, PROF_NO_LABEL) == 0
               ? NULL
               : prof_profile_text(&diagnosis->texts, label);
}

static void find_place(prof_diagnosis *diagnosis, prof_finding *finding)
{
    prof_labels labels = {.server = finding->server, .location = finding->location};
    const prof_place *first =
        finding->location != NULL ? prof_places_next(&diagnosis->places, &labels, NULL) : NULL;

    finding->place = "";
    if (first != NULL) {
        finding->place = prof_places_text(&diagnosis->places, &diagnosis->texts, &labels);
        finding->file = first->file;
        finding->line = first->line;
    }
}

static const char *summary_of(prof_diagnosis *diagnosis, const prof_finding *finding)
{
    prof_buffer text = {0};

    prof_buffer_puts(&text, finding->what);
    if (finding->location != NULL) {
        prof_buffer_printf(&text, " in %s", finding->location);
    } else if (finding->server != NULL) {
        prof_buffer_printf(&text, " on %s", finding->server);
    }
    if (finding->place[0] != '\0') {
        prof_buffer_printf(&text, " (%s)", finding->place);
    }
    prof_buffer_printf(&text, " %s.", finding->amount);
    return take_text(diagnosis, &text);
}

static const char *url_of(prof_diagnosis *diagnosis, const prof_finding *finding)
{
    prof_buffer url = {0};

    if (finding->route != NULL) {
        return prof_diagnosis_printf(diagnosis, "%s%s", diagnosis->base_url, finding->route);
    }
    diagnosis->cited |= 1U << finding->source;
    prof_buffer_printf(&url, "%s/profiles/%" PRIu64 "?format=text", diagnosis->base_url,
                       prof_evidence_profile(&diagnosis->evidence, finding->source)->id);
    if (finding->server != NULL) {
        prof_text_put_parameter(&url, "server", finding->server);
    }
    if (finding->location != NULL) {
        prof_text_put_parameter(&url, "location", finding->location);
    }
    if (finding->query != NULL) {
        prof_buffer_printf(&url, "&%s", finding->query);
    }
    return take_text(diagnosis, &url);
}

static const char *advice_of(const prof_diagnosis *diagnosis, const prof_rule *rule)
{
    return diagnosis->evidence.is_nginx ? rule->nginx : rule->httpd;
}

void prof_add_finding(prof_diagnosis *diagnosis, const prof_rule *rule, prof_finding finding)
{
    prof_profile *texts = &diagnosis->texts;

    finding.rule = rule;
    finding.what = prof_profile_text(texts, finding.what);
    finding.amount = prof_profile_text(texts, finding.amount);
    finding.advice = prof_profile_text(texts, finding.advice != NULL ? finding.advice
                                                                     : advice_of(diagnosis, rule));
    finding.server = label_of(diagnosis, finding.server);
    finding.location = label_of(diagnosis, finding.location);
    finding.route = finding.route != NULL ? prof_profile_text(texts, finding.route) : NULL;
    finding.query = finding.query != NULL ? prof_profile_text(texts, finding.query) : NULL;
    find_place(diagnosis, &finding);
    finding.summary = summary_of(diagnosis, &finding);
    finding.url = url_of(diagnosis, &finding);

    /* Among equal scores, the order of the table stands. */
    prof_finding *at = PROF_PUSH(&diagnosis->findings, prof_finding);
    if (at == NULL) {
        return;
    }
    for (; at > PROF_ITEMS(&diagnosis->findings, prof_finding) && at[-1].score < finding.score;
         at--) {
        at[0] = at[-1];
    }
    *at = finding;
}

static void note_missing_source(prof_diagnosis *diagnosis, prof_source source)
{
    const prof_error *why = &diagnosis->evidence.recordings->refusals[source];
    /* The other hints are for a request that has failed, and some hold a placeholder. */
    bool has_fix = why->cause == PROF_NOT_POSSIBLE && strstr(why->hint, PROF_URL) == NULL;
    prof_buffer text = {0};
    size_t count = 0;

    prof_buffer_printf(&text, "Could not record %s: %s.", prof_sources[source].title, why->message);
    if (has_fix) {
        prof_buffer_printf(&text, " %.*s", (int)strcspn(why->hint, "\n"), why->hint);
    }
    for (const prof_rule *rule = prof_rules; rule->name != NULL; rule++) {
        if (rule->needs >> source & 1 && advice_of(diagnosis, rule) != NULL) {
            prof_buffer_printf(&text, "%s%s", count++ == 0 ? " Not checked: " : ", ", rule->name);
        }
    }
    prof_profile_note(&diagnosis->texts, "%s%s", take_text(diagnosis, &text), count > 0 ? "." : "");
}

/* Passes on what each profile lacks, once. Its other notes are for whoever opens it. */
static void note_gaps(prof_diagnosis *diagnosis)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    prof_map seen = {0};

    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        for (size_t i = 0; i < evidence->gap_notes[source]; i++) {
            const char *note = PROF_ITEMS(&evidence->profiles[source].notes, const char *)[i];
            bool is_new = false;

            prof_map_put(&seen, note, strlen(note), &is_new);
            if (is_new) {
                prof_profile_note(&diagnosis->texts, "In the profile of %s: %s",
                                  prof_sources[source].title, note);
            }
        }
    }
    diagnosis->texts.scratch.failed |= seen.failed;
    prof_map_free(&seen);
}

static bool has_seen_all(const prof_evidence *evidence)
{
    for (prof_source source = 0; source < PROF_SOURCE_PROFILES; source++) {
        if (evidence->summaries[source].workers_delivered <
            PROF_ITEM_COUNT(&evidence->profiles[source].workers, prof_worker)) {
            return false;
        }
    }
    return evidence->sources == (1U << PROF_SOURCE_END) - 1;
}

static void conclude(prof_diagnosis *diagnosis)
{
    const prof_evidence *evidence = &diagnosis->evidence;
    size_t count = PROF_ITEM_COUNT(&diagnosis->findings, prof_finding);

    if (count > 0) {
        diagnosis->status = "findings";
        diagnosis->verdict =
            prof_diagnosis_printf(diagnosis, "%zu finding%s.", count, count == 1 ? "" : "s");
    } else if (diagnosis->is_partial || !has_seen_all(evidence)) {
        diagnosis->status = "partial";
        diagnosis->verdict = "No findings, but not everything could be checked: see the notes.";
    } else if (diagnosis->is_saturated) {
        diagnosis->status = "busy";
        diagnosis->verdict = "No findings, but the workers have no CPU to spare: see the notes.";
    } else if (prof_evidence_is_idle(evidence)) {
        diagnosis->status = "idle";
        diagnosis->verdict = "No findings: the server was idle. Ask again while it has traffic.";
    } else {
        diagnosis->status = "healthy";
        diagnosis->verdict = "No findings: the server looks healthy.";
    }
}

static bool has_failed(prof_diagnosis *diagnosis)
{
    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        if (prof_profile_failed(prof_evidence_profile(&diagnosis->evidence, source))) {
            return true;
        }
    }
    return diagnosis->findings.failed || prof_profile_failed(&diagnosis->texts);
}

bool prof_diagnosis_judge(prof_diagnosis *diagnosis)
{
    unsigned sources = diagnosis->evidence.sources;

    for (prof_source source = 0; source < PROF_SOURCE_END; source++) {
        if (!(sources >> source & 1)) {
            note_missing_source(diagnosis, source);
        }
    }
    for (const prof_rule *rule = prof_rules; rule->name != NULL; rule++) {
        if ((rule->needs & ~sources) == 0 && advice_of(diagnosis, rule) != NULL) {
            rule->check(diagnosis, rule);
        }
    }
    prof_note_caveats(diagnosis);
    prof_note_cpu_limits(diagnosis);
    note_gaps(diagnosis);
    conclude(diagnosis);
    return !has_failed(diagnosis);
}

bool prof_diagnose(prof_diagnosis *diagnosis, const prof_recordings *recordings,
                   const char *base_url, prof_error *error)
{
    *diagnosis = (prof_diagnosis){.base_url = base_url};
    prof_profile_init(&diagnosis->texts);
    return prof_evidence_load(&diagnosis->evidence, recordings, error) &&
           ((prof_places_load(&diagnosis->places, &diagnosis->texts) &&
             prof_diagnosis_judge(diagnosis)) ||
            prof_fail_no_memory(error));
}

void prof_diagnosis_free(prof_diagnosis *diagnosis)
{
    prof_evidence_free(&diagnosis->evidence);
    prof_buffer_free(&diagnosis->findings);
    prof_buffer_free(&diagnosis->places);
    prof_profile_free(&diagnosis->texts);
}
