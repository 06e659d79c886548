/* What all kinds of incident share: listing, counting, logging, and room for a profile. */
#ifndef PROF_INCIDENTS_RAISE_H
#define PROF_INCIDENTS_RAISE_H

#include "capture/captures.h"
#include "capture/incidents.h"

/* Returns an incident of `kind` that began at the monotonic `started_ns` and ends now. */
prof_incident prof_incident_since(prof_incident_kind kind, int64_t started_ns);

/* Counts one occurrence of `kind` for /metrics. */
void prof_incident_count(prof_incident_kind kind);

/*
 * Counts `incident` and lists it. In a storm of its kind it is folded into the newest instead, and
 * the result is false.
 */
bool prof_incident_raise(prof_incident *incident);

/* Adds `repeats`, which may be 0 or negative, to the incident `id`, and extends it to now. */
void prof_incident_fold(uint64_t id, int repeats);

/* Stores the profiles, server, location and summary of `described` in the listed incident. */
void prof_incident_describe(const prof_incident *described);

/* Writes the line of the incident `id` to the error log. */
void prof_incident_log(uint64_t id);

/*
 * Creates a pinned capture for an incident's profile, which runs for `duration_ns` with no session.
 * NULL if there is no room.
 */
prof_capture *prof_incident_capture(prof_settings settings, int64_t duration_ns);

#endif
