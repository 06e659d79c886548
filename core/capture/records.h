/* The records in a capture's table. Keys have no padding. */
#ifndef PROF_CAPTURE_RECORDS_H
#define PROF_CAPTURE_RECORDS_H

#include "store/table.h"
#include "unwind/frame.h"

/* PROF_RECORD_CALLERS: the key is the frames above a leaf, which many samples share. */

/* PROF_RECORD_SAMPLE */
typedef struct {
    prof_frame leaf;
    uint64_t label; /* the server's name id, then the location's */
    prof_ref callers;
    int32_t pid;
    int32_t thread;
    uint32_t counts_frees; /* 1 if it has all PROF_HEAP_SAMPLE_VALUES */
} prof_sample_key;

enum {
    PROF_SAMPLE_COUNT,
    PROF_SAMPLE_VALUE,
    PROF_SAMPLE_VALUES,

    /* With these, the two above are what was allocated, and the difference is live. */
    PROF_SAMPLE_FREED_COUNT = PROF_SAMPLE_VALUES,
    PROF_SAMPLE_FREED_VALUE,
    PROF_HEAP_SAMPLE_VALUES,
};

/* PROF_RECORD_REQUESTS: one counter. */
typedef struct {
    uint64_t label;
    int64_t pid;
} prof_requests_key;

/* PROF_RECORD_MEMBER: the key is a worker's pid, as an int32_t. */
enum {
    PROF_MEMBER_STATE,
    PROF_MEMBER_JOINED,
    PROF_MEMBER_CPU_BEFORE, /* the kernel's figures at each end of the capture; -1 if unknown */
    PROF_MEMBER_TICKS_BEFORE,
    PROF_MEMBER_RSS_BEFORE,
    PROF_MEMBER_CPU_AFTER,
    PROF_MEMBER_TICKS_AFTER,
    PROF_MEMBER_RSS_AFTER,
    PROF_MEMBER_VALUES,
};

typedef enum {
    PROF_MEMBER_EXPECTED,
    PROF_MEMBER_RECORDING,
    PROF_MEMBER_FINISHED, /* this and the states after it are final */
    PROF_MEMBER_LEFT,     /* it exited, and delivered first */
    PROF_MEMBER_DIED,
    PROF_MEMBER_SILENT, /* it did not answer in time, or could not record */
} prof_member_state;

/* PROF_RECORD_NOTE: the key is a sentence for the profile's reader. */

#endif
