/* An incident as a line of text. */
#ifndef PROF_RENDER_INCIDENT_H
#define PROF_RENDER_INCIDENT_H

#include "base/buffer.h"
#include "store/layout.h"

/* Appends all but the time of `incident` to `out`. Its profiles' paths begin with `base_url`. */
void prof_incident_write(prof_buffer *out, const prof_incident *incident, const char *base_url);

#endif
