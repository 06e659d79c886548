/* Where separate debug files may be. Only the local file system is searched. */
#ifndef PROF_SYMBOLS_DEBUG_FILES_H
#define PROF_SYMBOLS_DEBUG_FILES_H

#include "profile/profile.h"

/* A .gnu_debuglink section. */
typedef struct {
    char name[256]; /* empty if there is none */
    uint32_t checksum;
} prof_debug_link;

/* Appends the paths to try, best first and each with its NUL. `symbol_path` may be NULL. */
void prof_list_debug_files(const prof_object *object, const prof_debug_link *link,
                           const char *symbol_path, prof_buffer *paths);

#endif
