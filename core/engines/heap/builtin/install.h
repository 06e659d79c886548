/* Puts the hooks in place of the originals in this process, and takes them out again. */
#ifndef PROF_ENGINES_HEAP_BUILTIN_INSTALL_H
#define PROF_ENGINES_HEAP_BUILTIN_INSTALL_H

#include "base/error.h"

typedef enum {
    PROF_INSTALLED,
    PROF_INSTALLED_FOR_NOW, /* calls that the loader binds later are seen after the next install */
    PROF_INSTALL_FAILED,    /* some calls would be missed: remove the hooks */
} prof_install_result;

/* Finds the originals. False, with the reason, if their calls cannot be redirected. Any thread. */
bool prof_hooks_are_possible(prof_error *error);

/* Both need prof_hooks_are_possible, and one thread at a time. Repeating them is harmless. */
prof_install_result prof_hooks_install(void);
void prof_hooks_remove(void);

#endif
