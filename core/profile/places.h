/* Where locations are written in the configuration that this process runs with. */
#ifndef PROF_PROFILE_PLACES_H
#define PROF_PROFILE_PLACES_H

#include "profile/profile.h"

typedef struct {
    const char *location;
    const char *server; /* empty if the section is for every server */
    const char *file;
    uint32_t line;
} prof_place;

/* Fills `places` with a prof_place for each configured location. False when out of memory. */
bool prof_places_load(prof_buffer *places, prof_profile *profile);

/*
 * Returns the place of the location in `labels` that follows `previous`, or with NULL its first.
 * NULL if there is no more. It has several if blocks share both names, as for ports 80 and 443.
 */
const prof_place *prof_places_next(const prof_buffer *places, const prof_labels *labels,
                                   const prof_place *previous);

/* Spells those places without folders: "site.conf:41", "site.conf:7,41", or "" if there is none. */
const char *prof_places_text(const prof_buffer *places, prof_profile *profile,
                             const prof_labels *labels);

#endif
