/* The synthetic addresses that profiles show. Each is the same in every profile and worker. */
#ifndef PROF_RENDER_ADDRESS_H
#define PROF_RENDER_ADDRESS_H

#include <string.h>

#include "profile/activity.h"

/* Markers and script frames have a range of their own, just below every object's base. */
#define PROF_MARKERS_SIZE (UINT64_C(1) << 32)
#define PROF_MARKERS_START ((UINT64_C(1) << 62) - 2 * PROF_MARKERS_SIZE)

/* A marker's address is the middle of this many, since clients add and subtract one. */
#define PROF_MARKER_SPAN 16

static inline uint64_t prof_named_address(const char *name, uint64_t place)
{
    uint64_t offset = prof_hash_bytes(place, name, strlen(name)) % PROF_MARKERS_SIZE;
    return PROF_MARKERS_START + offset - offset % PROF_MARKER_SPAN + PROF_MARKER_SPAN / 2;
}

static inline uint64_t prof_marker_address(const char *name)
{
    return prof_named_address(name, 0);
}

static inline uint64_t prof_site_address(const prof_profile *profile, const prof_site *site)
{
    if (site->object != PROF_NO_INDEX) {
        return prof_profile_object(profile, site->object)->base + site->address;
    }
    /* Clients that store frames by address need one for each line of a script. */
    uint64_t place =
        site->file[0] != '\0' ? prof_hash_bytes(site->line, site->file, strlen(site->file)) : 0;
    return prof_named_address(prof_profile_function(profile, site->function)->name, place);
}

#endif
