/* Tells the user how to start the server with an allocator that profiles. */
#ifndef PROF_ALLOCATORS_SETUP_H
#define PROF_ALLOCATORS_SETUP_H

#include "base/error.h"
#include "base/json.h"

#define PROF_SETUP_VARIABLES 4

typedef struct {
    const char *engine;
    const char *purpose;
    const char *package;                         /* on Debian */
    const char *variables[PROF_SETUP_VARIABLES]; /* NAME=VALUE; NULL beyond the last */
} prof_setup;

extern const prof_setup prof_setup_jemalloc_on_demand;
extern const prof_setup prof_setup_jemalloc_with_alloc;
extern const prof_setup prof_setup_jemalloc_from_start;
extern const prof_setup prof_setup_tcmalloc;

/* Sets the hint of `error` to the words `first`, then the steps of `setup`. Returns false. */
bool prof_setup_hint(prof_error *error, const char *first, const prof_setup *setup);

/* Adds an object to `array` for each set-up. */
void prof_setups_describe(prof_json array);

#endif
