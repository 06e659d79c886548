/*
 * The files in profiler_directory: their names, and reading and writing them. Any call may block on
 * the disk, so none is for the event loop. Only regular files that have one of these names and
 * belong to the workers' user are ever read or deleted.
 *
 *     capture-TIME-ID.pb.gz
 *     incident-TIME-ID.pb.gz            its record, in a profile with no samples
 *     incident-profile-TIME-ID.pb.gz
 *     recent-TIME-SPANms-CPUms-SERIES-FIRST-LAST.pb.gz
 *
 * A file is written as NAME.PID.tmp and then renamed. No lock is taken, so any number of workers
 * and masters may share the directory, and any may die.
 */
#ifndef PROF_DIRECTORY_FILES_H
#define PROF_DIRECTORY_FILES_H

#include <sys/types.h>

#include "base/error.h"
#include "profile/profile.h"

typedef enum {
    PROF_FILE_CAPTURE,
    PROF_FILE_RECENT,
    PROF_FILE_INCIDENT,
    PROF_FILE_INCIDENT_PROFILE,
    PROF_FILE_KIND_END,
} prof_file_kind;

/* What a file's name says. Its times are whole milliseconds, in nanoseconds. */
typedef struct {
    prof_file_kind kind;
    pid_t writer; /* nonzero while it is being written */
    int64_t from_unix_ns;
    uint64_t id;

    /* A step of the recent past holds the segments from `id` to `last_id` of one region. */
    uint64_t last_id;
    uint64_t series; /* that region's first id */
    int64_t span_ns;
    int64_t cpu_ns;

    /* Not in the name: prof_files_list adds them. */
    int64_t bytes;
    int64_t written_unix_ns;
} prof_file;

typedef struct {
    char text[192];
} prof_file_name;

prof_file_name prof_file_name_of(const prof_file *file);

/* Tells whether the directive is set. */
bool prof_has_directory(void);

/* A call on the disk that takes longer hangs. */
#define PROF_SLOW_DISK_SECONDS 5

/* Tells whether a call hangs in some worker. Listing the files then fails at once. */
bool prof_directory_is_slow(void);

/* Has the calling thread keep in `*since_ns` when its call on the disk began, and 0 outside one. */
void prof_files_time_calls(_Atomic int64_t *since_ns);

/* Tells whether the call that began at `since_ns` hangs. If so the directory is slow for 2 s. */
bool prof_files_call_hangs(int64_t since_ns);

/* Fills an empty array with the prof_files there are, by kind and then oldest first. */
bool prof_files_list(prof_buffer *files, prof_error *error);

/* Finds the file of the capture with `id`. PROF_NOT_FOUND if there is none. */
bool prof_file_find(uint64_t id, prof_file *file, prof_error *error);

/* Fill the empty `profile` from `file`, or only its heading. PROF_EVICTED if it has gone. */
bool prof_file_read(const prof_file *file, prof_profile *profile, prof_error *error);
bool prof_file_read_heading(const prof_file *file, prof_profile *profile, prof_error *error);

/* As prof_file_read, by prof_saved_read_step. */
bool prof_file_read_step(const prof_file *file, prof_profile *profile, prof_profile *sum,
                         prof_error *error);

/* Replaces `file` with `bytes`, wholly or not at all. directory/retention.h makes room first. */
bool prof_file_write(const prof_file *file, const prof_buffer *bytes, prof_error *error);

/* Deletes `file`, if it is still there. */
bool prof_file_delete(const prof_file *file, prof_error *error);

/* Returns the disk space that is counted for a file of `size` bytes: whole blocks. */
static inline int64_t prof_file_space(int64_t size)
{
    return (size / 4096 + 1) * 4096;
}

/* Rounds `ns` to what a name can hold. */
static inline int64_t prof_file_time(int64_t ns)
{
    return (ns + PROF_MILLISECOND / 2) / PROF_MILLISECOND * PROF_MILLISECOND;
}

#endif
