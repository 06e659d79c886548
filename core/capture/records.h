/* The records in a capture's table. Keys have no padding. */
#ifndef PROF_CAPTURE_RECORDS_H
#define PROF_CAPTURE_RECORDS_H

#include "store/table.h"
#include "unwind/frame.h"

/* PROF_RECORD_CALLERS: the key is the frames above a leaf, which many samples share. */

#define PROF_MAX_LANGUAGE 14
#define PROF_MAX_SCRIPT_PATH 400
#define PROF_MAX_SCRIPT_NAME 160

/* PROF_RECORD_SCRIPT: a script's function. The key ends where the name does. */
typedef struct {
    uint32_t first_line;
    /* The language, a NUL, the file, a NUL, and the name with its scope. */
    char text[PROF_MAX_LANGUAGE + 1 + PROF_MAX_SCRIPT_PATH + 1 + 2 * (PROF_MAX_SCRIPT_NAME + 2)];
} prof_script_key;

/* PROF_RECORD_TAG: the key is a prof_tag, up to the end of its text. */
enum {
    PROF_TAG_WEIGHT,
    PROF_TAG_BYTES, /* of the records that it has got since room became scarce */
    PROF_TAG_VALUES,
};

/* PROF_RECORD_TAGS: the key is the prof_ref of each of a request's tags. */

/* PROF_RECORD_SAMPLE */
typedef struct {
    prof_frame leaf;
    uint64_t label; /* the server's name id, then the location's */
    prof_ref callers;
    int32_t pid;
    int32_t thread;
    uint32_t counts_frees : 1; /* it has all PROF_HEAP_SAMPLE_VALUES */
    uint32_t tags : 31;        /* a prof_ref, which has no more bits in the largest region; or 0 */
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

/*
 * PROF_RECORD_REQUESTS: one counter. A record for each label in each worker can be too many. Then
 * a request counts twice: by its label with pid 0, and by its negated pid with PROF_LABEL_LOST.
 */
typedef struct {
    uint64_t label;
    int64_t pid;
} prof_requests_key;

/* PROF_RECORD_PARTICIPANT: the key is a worker's pid, as an int32_t. */
enum {
    PROF_PARTICIPANT_STATE,
    PROF_PARTICIPANT_JOINED,
    PROF_PARTICIPANT_CPU_BEFORE, /* the kernel's counts at each end; -1 if unknown */
    PROF_PARTICIPANT_TICKS_BEFORE,
    PROF_PARTICIPANT_RSS_BEFORE,
    PROF_PARTICIPANT_CPU_AFTER,
    PROF_PARTICIPANT_TICKS_AFTER,
    PROF_PARTICIPANT_RSS_AFTER,
    PROF_PARTICIPANT_VALUES,
};

typedef enum {
    PROF_PARTICIPANT_EXPECTED,
    PROF_PARTICIPANT_RECORDING,
    PROF_PARTICIPANT_FINISHED, /* this and the states after it are final */
    PROF_PARTICIPANT_LEFT,     /* it exited, and delivered first */
    PROF_PARTICIPANT_DIED,
    PROF_PARTICIPANT_SILENT,  /* it did not answer in time, or could not record */
    PROF_PARTICIPANT_NO_SLOT, /* it may still get one, and then joins */
} prof_participant_state;

/* PROF_RECORD_STAT: numbers that belong to no stack. See stats/stats.h. */
typedef struct {
    uint64_t label; /* or 0 */
    int32_t pid;
    uint16_t name;
    uint16_t index;
} prof_stat_key;

/* PROF_RECORD_NOTE: the key is a sentence for the profile's reader. With a counter of bytes,
 * it is the rest of a sentence that begins with them. */

#endif
