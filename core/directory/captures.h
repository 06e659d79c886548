/* Saved captures and incidents, by id. Not for the event loop. */
#ifndef PROF_DIRECTORY_CAPTURES_H
#define PROF_DIRECTORY_CAPTURES_H

#include "directory/files.h"

/* Fills the empty `profile` with saved capture `id`, or only with its heading. */
bool prof_saved_capture_read(uint64_t id, bool is_whole, prof_profile *profile, prof_error *error);

/* Deletes the file of capture `id`. It is an error that there is none only if it `must_exist`. */
bool prof_saved_capture_delete(uint64_t id, bool must_exist, prof_error *error);

typedef struct {
    unsigned kinds; /* a bit for each prof_file_kind */
    size_t most;    /* of each kind */
    int64_t until_unix_ns;
    bool (*visit)(void *context, const prof_profile *heading); /* false to stop */
    void *context;
} prof_saved_search;

/*
 * Visits the heading of each file that `search` asks for, newest first. Unless `visit` stops it,
 * it fails afterwards with PROF_WRONG_STATE if one could not be read.
 */
bool prof_saved_each(prof_saved_search search, prof_error *error);

#endif
