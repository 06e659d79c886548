/* Raises every kind of incident but stalls. Whichever worker first sees one records it. */
#ifndef PROF_INCIDENTS_RECORDER_H
#define PROF_INCIDENTS_RECORDER_H

#include <stdint.h>

/* Looks for incidents, in the event loop or the helper thread. Returns when to call it again. */
int64_t prof_recorder_sync(void);

#endif
