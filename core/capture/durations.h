/* The records of event=latency, beside its samples. Keys have no padding. */
#ifndef PROF_CAPTURE_DURATIONS_H
#define PROF_CAPTURE_DURATIONS_H

#include "capture/records.h"

/*
 * A duration falls in a bucket, which is at most 1/32 as wide as its start. Eight buckets make a
 * class, and four classes a doubling.
 */
#define PROF_BUCKETS_IN_CLASS 8
#define PROF_CLASSES_IN_DOUBLING 4
#define PROF_DURATION_CLASSES (48 * PROF_CLASSES_IN_DOUBLING)
#define PROF_DURATION_BUCKETS (PROF_DURATION_CLASSES * PROF_BUCKETS_IN_CLASS)

/* Returns the bucket of `ns`, which is from 0 to PROF_MAX_AMOUNT. */
static inline uint32_t prof_duration_bucket(int64_t ns)
{
    uint64_t units = (uint64_t)ns >> 5;
    unsigned shift = 58 - (unsigned)__builtin_clzll(units | 32);

    return shift * 32 + (uint32_t)(units >> shift);
}

/* Returns the duration at which the next class begins. */
static inline double prof_duration_class_end(uint32_t duration_class)
{
    uint32_t bucket = (duration_class + 1) * PROF_BUCKETS_IN_CLASS;
    unsigned shift = bucket < 64 ? 0 : bucket / 32 - 1;

    return (double)(bucket - shift * 32) * (double)(UINT64_C(32) << shift);
}

/*
 * A sample's leaf is this plus its request's class, and its callers are the whole stack. A frame
 * of a state is a PROF_RECORD_SCRIPT that has only a name.
 */
#define PROF_FRAME_FIRST_CLASS 0x10000

/* PROF_RECORD_DURATIONS */
typedef struct {
    uint64_t label;
    int32_t pid; /* 0 once the capture is short of room */
    uint16_t bucket;
    uint16_t is_upgraded;
} prof_durations_key;

enum {
    PROF_DURATIONS_COUNT,
    PROF_DURATIONS_TOTAL,
    PROF_DURATIONS_MAX,
    PROF_DURATIONS_COVERED,   /* the time that samples stand for: in the capture, and slow enough */
    PROF_DURATIONS_IN_FLIGHT, /* how many had not ended */
    PROF_DURATIONS_VALUES,
};

/* How many of its slowest requests a worker keeps, and a profile lists. */
#define PROF_SLOWEST 20
#define PROF_MAX_PARTS 120

typedef struct {
    uint64_t stack; /* a PROF_RECORD_CALLERS, or 0 if there was no room */
    int64_t ns;
} prof_request_part;

/* PROF_RECORD_SLOW_REQUEST: the key ends with the last part that it has. */
typedef struct {
    uint64_t label;
    int32_t pid;
    int32_t status; /* 0 if it had not ended */
    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t covered_ns;
    uint64_t tags; /* a PROF_RECORD_TAGS, or 0 */
    prof_request_part parts[PROF_MAX_PARTS];
} prof_slow_request_key;

_Static_assert(sizeof(prof_slow_request_key) <= PROF_MAX_KEY, "it is one record");

/* The states that the core finds by itself. A thread's stack is always under one of the first two.
 */
#define PROF_STATE_ON_CPU "on the CPU"
#define PROF_STATE_BLOCKED "blocked in a call"
#define PROF_STATE_READY "ready behind other work"

#endif
