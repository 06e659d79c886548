/* C++ names, by the C++ runtime's own demangler. It is loaded at the first such name. */
#ifndef PROF_SYMBOLS_DEMANGLE_H
#define PROF_SYMBOLS_DEMANGLE_H

#include "base/buffer.h"

/* Starts zeroed. */
typedef struct {
    bool searched;
    void *library;
    char *(*function)(const char *name, char *space, size_t *size, int *status);
} prof_demangler;

/* Appends the readable form of `name`, or `name` itself. A suffix such as "@plt" is kept. */
void prof_demangle(prof_demangler *demangler, const char *name, prof_buffer *out);

void prof_demangler_close(prof_demangler *demangler);

#endif
