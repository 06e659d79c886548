#include "incidents/blame.h"

#include <stdio.h>
#include <string.h>

#include "capture/captures.h"
#include "profile/load.h"
#include "profile/script_lines.h"
#include "profile/waiters.h"
#include "report/report.h"

/* The strings are the profile's. */
typedef struct {
    const char *texts[2];
} culprit;

/* Names the innermost own script function, or else the innermost informative native one. */
static const char *code_of(prof_profile *profile, const prof_sample *sample)
{
    const prof_function *script = prof_sample_script(profile, sample);
    const char *library = NULL;

    if (script != NULL) {
        return script->name;
    }
    for (uint32_t i = 0; i < sample->depth; i++) {
        const prof_function *function = prof_sample_function(profile, sample, i);

        if (function->naming == PROF_NAMED_BY_MARKER || prof_function_is_wrapper(function)) {
            continue;
        }
        if (function->naming != PROF_NAMED_BY_OFFSET) {
            return library == NULL || library == function->object_name
                       ? function->name
                       : prof_profile_printf(profile, "%s < %s", library, function->name);
        }
        library = library != NULL ? library : function->object_name;
    }
    return library != NULL ? library : prof_sample_function(profile, sample, 0)->name;
}

static const char *wait_of(prof_profile *profile, const prof_sample *sample)
{
    prof_waiter waiter = prof_waiter_of(profile, sample);
    const char *space = strchr(waiter.kind, ' '); /* "[wait: pipe]" */

    if (space == NULL) {
        return waiter.kind;
    }
    return prof_profile_printf(profile, "%.*s%s%s%s%s", (int)strlen(space) - 2, space + 1,
                               waiter.call != NULL ? " in " : "",
                               waiter.call != NULL ? waiter.call : "",
                               waiter.function != NULL ? " < " : ", with no stack",
                               waiter.function != NULL ? code_of(profile, sample) : "");
}

static void charge(prof_map *sums, culprit who, const prof_sample *sample)
{
    int64_t *sum = prof_map_slot(sums, &who, sizeof(who), NULL);

    if (sum != NULL) {
        *sum += sample->amount.value - sample->base.value;
    }
}

/* Returns the largest of `sums`, and frees them. `*total` is that of those that grew. */
static int64_t take_largest(prof_map *sums, culprit *who, int64_t *total)
{
    int64_t largest = 0;

    *total = 0;
    for (uint32_t i = 0; i < sums->count && !sums->failed; i++) {
        int64_t sum = *(const int64_t *)prof_map_value(sums, i);

        *total += sum > 0 ? sum : 0;
        if (sum > largest) {
            largest = sum;
            memcpy(who, prof_map_key(sums, i), sizeof(*who));
        }
    }
    prof_map_free(sums);
    return largest;
}

static void copy_label(char *out, size_t size, const char *text)
{
    snprintf(out, size, "%s", text != NULL && strcmp(text, PROF_NO_LABEL) != 0 ? text : "");
}

static prof_blame blame_profile(prof_profile *profile, prof_incident *incident)
{
    prof_map places = PROF_MAP_OF(int64_t);
    prof_map codes = PROF_MAP_OF(int64_t);
    prof_blame blame = {0};
    culprit place = {0};
    culprit code = {0};

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        bool is_wait = profile->event == PROF_EVENT_BLOCK;

        charge(&places, (culprit){{sample->labels.server, sample->labels.location}}, sample);
        charge(&codes, (culprit){{(is_wait ? wait_of : code_of)(profile, sample)}}, sample);
    }
    if (take_largest(&places, &place, &blame.total) > 0) {
        copy_label(incident->server, sizeof(incident->server), place.texts[0]);
        copy_label(incident->location, sizeof(incident->location), place.texts[1]);
    }
    int64_t largest = take_largest(&codes, &code, &blame.total);
    if (largest == 0 || prof_profile_failed(profile)) {
        return (prof_blame){0};
    }
    blame.percent = (int)(100 * (double)largest / (double)blame.total + 0.5);
    snprintf(blame.code, sizeof(blame.code), "%s", code.texts[0]);
    return blame;
}

prof_blame prof_blame_incident(prof_incident *incident)
{
    prof_capture *capture = prof_capture_find(incident->profiles[PROF_INCIDENT_PROFILE]);
    prof_capture *base = prof_capture_find(incident->profiles[PROF_INCIDENT_BASE]);
    int64_t base_ns = base != NULL ? prof_capture_elapsed(base) : 0;
    prof_blame blame = {0};
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    if (capture != NULL && prof_load_description(&profile, capture, &error) &&
        prof_load_samples(&profile, capture, &error) &&
        (base == NULL ||
         prof_load_base(&profile, base,
                        base_ns > 0 ? (double)profile.duration_ns / (double)base_ns : 1, &error)) &&
        prof_name_profile(&profile, false, &error)) {
        blame = blame_profile(&profile, incident);
    }
    prof_profile_free(&profile);
    prof_capture_unpin(capture);
    prof_capture_unpin(base);
    return blame;
}
