/* What a thread waits for, as one of the PROF_FRAME_WAIT markers. */
#ifndef PROF_ENGINES_WAIT_KIND_H
#define PROF_ENGINES_WAIT_KIND_H

#include "engines/wait/task.h"
#include "unwind/frame.h"

/* Looks at the descriptors that the call names, so the thread must still be in it afterwards. */
prof_frame prof_kind_of_call(pid_t thread, const prof_call *call);

/* Whether the call is one that an event loop may wait for work in. */
bool prof_call_polls(const prof_call *call);

prof_frame prof_kind_of_channel(const prof_channel *channel);

#endif
