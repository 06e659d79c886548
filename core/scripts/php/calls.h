/* Reads PHP's chain of calls. Trusts no byte, and is signal-safe. */
#ifndef PROF_SCRIPTS_PHP_CALLS_H
#define PROF_SCRIPTS_PHP_CALLS_H

#include "scripts/php/engine.h"

/* Which native function, if any, was called to run a frame. */
typedef enum {
    PROF_PHP_NESTED,        /* none: it shares its caller's */
    PROF_PHP_INTERPRETER,   /* execute_ex */
    PROF_PHP_CALL_FUNCTION, /* zend_call_function, for a builtin that is a callback */
} prof_php_entry;

typedef struct {
    size_t count;
    bool is_whole;                     /* it reaches the first call */
    prof_frame frames[PROF_MAX_DEPTH]; /* innermost first; 0 for one that is not shown */
    uint8_t entries[PROF_MAX_DEPTH];   /* a prof_php_entry for each */
} prof_php_calls;

/* As `op`: the innermost frame has saved its op. */
#define PROF_PHP_SAVED_OP UINTPTR_MAX

/*
 * Fills `calls` from the zend_execute_data at `address` outwards. `op` gives the line of that first
 * frame, if it is one of its function's ops.
 */
void prof_php_read_calls(prof_script_walk *walk, uintptr_t address, uintptr_t op,
                         prof_php_calls *calls);

#endif
