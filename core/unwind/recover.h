/* Finds the caller of code whose tables are missing or wrong. Signal-safe. */
#ifndef PROF_UNWIND_RECOVER_H
#define PROF_UNWIND_RECOVER_H

#include "unwind/step.h"

/* Moves the walker to its caller. False, with the walker left in its frame, if in any doubt. */
bool prof_recover_caller(prof_walker *walker);

#endif
