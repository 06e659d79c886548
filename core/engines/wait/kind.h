/* What a thread waits for, as one of the PROF_FRAME_WAIT markers. */
#ifndef PROF_ENGINES_WAIT_KIND_H
#define PROF_ENGINES_WAIT_KIND_H

#include <poll.h>

#include "engines/wait/task.h"
#include "unwind/search.h"

/* Looks at the descriptors that the call names, so the thread must still be in it afterwards. */
prof_frame prof_kind_of_call(pid_t thread, const prof_call *call);

/* Whether the call is one that an event loop may wait for work in. */
bool prof_call_polls(const prof_call *call);

/* Sets `polled` to the entry of `call`, if that is a poll of one descriptor. */
void prof_call_polled(const prof_call *call, struct pollfd *polled);

prof_frame prof_kind_of_channel(const prof_channel *channel);

/* Whether libc's functions that sleep in `channel` all save their return address on arm64. */
bool prof_channel_leaves_frame(const prof_channel *channel);

typedef struct {
    size_t count;
    uintptr_t functions[PROF_MAX_SOUGHT];
    prof_frame kinds[PROF_MAX_SOUGHT]; /* of a wait in each; 0 if that is not known */
} prof_blocking_calls;

/* Lists the functions of libc that a thread may be in if its channel is of `kind`, or 0 for none.
 */
void prof_list_blocking_calls(prof_frame kind, prof_blocking_calls *calls);

#endif
