/* What a profile says about the processes that it did not sample, and about draining workers. */
#ifndef PROF_PROFILE_PROCESSES_H
#define PROF_PROFILE_PROCESSES_H

#include "profile/profile.h"
#include "stats/draining.h"
#include "stats/processes.h"

/* A row of `profile->processes.rows`. A figure that is unknown is -1. */
typedef struct {
    int32_t pid;    /* 0 for a sum */
    uint32_t count; /* of the processes in it; 0 for those that have exited, which are not known */
    prof_process_role role;
    char name[32]; /* not cleaned */
    int64_t cpu_ns;
    int64_t rss_before;
    int64_t rss_after;
} prof_process_usage;

/* A row of `profile->draining`. */
typedef struct {
    prof_drain drain;
    const char *server; /* of `drain.label`; NULL if there is none */
    const char *location;
} prof_draining_worker;

/* Adds what `capture` knows of processes and draining workers. Load its description first. */
void prof_load_processes(prof_profile *profile, prof_capture *capture);

/* Adds those of the saved profile `from`. Add its workers first. */
void prof_combine_processes(prof_profile *profile, const prof_profile *from);

/* Adds the processes as they are now, with the CPU time since each started. Not for the loop. */
void prof_load_present_processes(prof_profile *profile);

/* Adds the workers that are draining now. */
void prof_load_present_draining(prof_profile *profile);

/* Returns the row of worker `pid` if it is draining, or NULL. */
const prof_draining_worker *prof_find_draining(const prof_profile *profile, int32_t pid);

/* Returns the kernel's count of CPU time, summed over the workers for which it is known. */
int64_t prof_workers_cpu_ns(const prof_profile *profile);

/* Tell whether `process` used enough CPU, or grew enough, to be shown beside the workers. */
bool prof_process_is_busy(const prof_profile *profile, const prof_process_usage *process);
bool prof_process_has_grown(const prof_process_usage *process);

/* Returns the subject of a sentence about `process`, such as "the master (pid 7)". */
const char *prof_process_title(prof_profile *profile, const prof_process_usage *process);

const char *prof_process_role_name(prof_process_role role);
const char *prof_census_scope_name(prof_census_scope scope);

#endif
