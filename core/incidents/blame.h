/* Finds, in a profile, the location and the code that an incident is mostly due to. */
#ifndef PROF_INCIDENTS_BLAME_H
#define PROF_INCIDENTS_BLAME_H

#include "store/layout.h"

typedef struct {
    int64_t total;  /* of the profile, or of what grew from its base; 0 if nothing can be said */
    int percent;    /* of that, in `code` */
    char code[200]; /* "pipe in fread < flush (metrics.lua:8)" */
} prof_blame;

/*
 * Reads the main profile of `incident`, less its base if it has one, and fills in the incident's
 * server and location. It names addresses, so run it as a job (report/job.h).
 */
prof_blame prof_blame_incident(prof_incident *incident);

#endif
