#include "incidents/raise.h"

#include <string.h>

#include "base/clock.h"
#include "host/host.h"
#include "render/incident.h"

/* STORM_SIZE incidents of one kind in STORM_TIME are a storm, until STORM_TIME has none. */
#define STORM_SIZE 3
#define STORM_TIME (60 * PROF_SECOND)

prof_incident prof_incident_since(prof_incident_kind kind, int64_t started_ns)
{
    int64_t duration = prof_now() - started_ns;
    int64_t now = prof_clock_read(CLOCK_REALTIME);

    return (prof_incident){.kind = kind,
                           .count = 1,
                           .started_unix_ns = now - duration,
                           .duration_ns = duration,
                           .last_unix_ns = now};
}

void prof_incident_count(prof_incident_kind kind)
{
    atomic_fetch_add(&prof_region.header->statistics.incidents[kind], 1);
}

static void add_repeats(prof_incident *incident, const void *repeats)
{
    incident->count += *(const int *)repeats;
    incident->last_unix_ns = prof_clock_read(CLOCK_REALTIME);
}

void prof_incident_fold(uint64_t id, int repeats)
{
    prof_incident_change(id, add_repeats, &repeats);
}

bool prof_incident_raise(prof_incident *incident)
{
    uint64_t recent = 0;
    uint64_t newest = 0;
    prof_incident each;

    prof_incident_count(incident->kind);
    for (uint32_t at = 0; prof_incidents_next(&at, &each);) {
        if (each.kind == incident->kind && each.id >= prof_region.header->first_id &&
            each.last_unix_ns > incident->last_unix_ns - STORM_TIME) {
            recent += each.count > 1 ? STORM_SIZE : 1;
            newest = each.id > newest ? each.id : newest;
        }
    }
    if (recent >= STORM_SIZE) {
        prof_incident_fold(newest, 1);
        return false;
    }
    prof_incident_add(incident);
    return true;
}

static void take_description(prof_incident *incident, const void *context)
{
    const prof_incident *described = context;

    memcpy(incident->profiles, described->profiles, sizeof(incident->profiles));
    memcpy(incident->server, described->server, sizeof(incident->server));
    memcpy(incident->location, described->location, sizeof(incident->location));
    memcpy(incident->summary, described->summary, sizeof(incident->summary));
}

void prof_incident_describe(const prof_incident *described)
{
    prof_incident_change(described->id, take_description, described);
}

void prof_incident_log(uint64_t id)
{
    prof_buffer line = {0};
    prof_incident incident;

    if (!prof_incident_find(id, &incident)) {
        return;
    }
    prof_incident_write(&line, &incident, "");
    prof_log(incident.kind >= PROF_INCIDENT_RELOAD ? PROF_LOG_NOTICE : PROF_LOG_WARNING,
             "profiler incident: %s", prof_buffer_text(&line));
    prof_buffer_free(&line);
}

prof_capture *prof_incident_capture(prof_settings settings, int64_t duration_ns)
{
    settings.duration_ns = duration_ns;
    return prof_captures_have_room_for_incident(duration_ns > 0)
               ? prof_capture_create(&settings, prof_region.budget.one_incident)
               : NULL;
}
