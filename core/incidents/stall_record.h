/* Samples one stall, and lists it or folds it into an earlier one. Only the watcher calls these. */
#ifndef PROF_INCIDENTS_STALL_RECORD_H
#define PROF_INCIDENTS_STALL_RECORD_H

#include <stddef.h>
#include <stdint.h>

typedef struct prof_stall prof_stall;

/* Begins a stall of the thread at `index`, held since `since_ns`. NULL when out of memory. */
prof_stall *prof_stall_begin(size_t index, int64_t since_ns);

/* Looks at the thread of `stall`, if that is due. Returns when to call it again. */
int64_t prof_stall_sample(prof_stall *stall);

/* Ends and frees `stall`, which may be NULL. */
void prof_stall_end(prof_stall *stall, int64_t until_ns);

/* Has the render thread write the summaries that are due. Returns when to call it again. */
int64_t prof_stalls_name(void);

#endif
