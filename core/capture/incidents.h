/*
 * The region's list of incidents. Signal-safe.
 *
 * A writer puts its pid in a cell's tag, writes, and raises the tag's version. A reader copies the
 * cell and checks that the tag has not changed. A cell whose writer has died is free.
 */
#ifndef PROF_CAPTURE_INCIDENTS_H
#define PROF_CAPTURE_INCIDENTS_H

#include "store/region.h"

extern const char *const prof_incident_kind_names[PROF_INCIDENT_KIND_END];

/*
 * Copies the next incident, in no order, to `incident`. Zero `*cursor` at first. False after the
 * last. Its numbers are in range and its texts are terminated, but not cleaned.
 */
bool prof_incidents_next(uint32_t *cursor, prof_incident *incident);

/* Copies the incident with `id` to `incident`. False if it is not in the list. */
bool prof_incident_find(uint64_t id, prof_incident *incident);

/*
 * Adds `incident`, and gives it an id if it has none. One that has an id, such as a saved one, is
 * not added twice. A full list drops the oldest of its most frequent kind.
 */
void prof_incident_add(prof_incident *incident);

/* Calls `change` on the incident with `id`, and raises its revision. False if it is not listed. */
bool prof_incident_change(uint64_t id, void (*change)(prof_incident *incident, const void *context),
                          const void *context);

#endif
