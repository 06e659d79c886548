/* Address to name. This folder reads files and allocates: it runs only in the render thread. */
#ifndef PROF_SYMBOLS_SYMBOLIZE_H
#define PROF_SYMBOLS_SYMBOLIZE_H

#include "profile/profile.h"

typedef struct {
    const char *symbol_path;        /* one more place for debug files, or NULL */
    bool with_lines;                /* look up files and lines too, which is slow */
    int64_t server_started_unix_ns; /* a file unchanged since then is the one that was loaded */
    int64_t config_read_unix_ns;    /* the same for a script, unless a capture is older */
} prof_symbol_options;

/*
 * Gives every site a function: the symbol that covers its address, else its role in the server,
 * else `object+0xOFFSET`. It never guesses. If much stays unnamed, a note says what would name it.
 * False when out of memory. Needs 512 KiB of stack: libdw keeps large arrays there.
 */
bool prof_symbolize(prof_profile *profile, const prof_symbol_options *options);

#endif
