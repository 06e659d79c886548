/*
 * A stack frame that means the same in every process: which object, and where in it. Samplers
 * record these, so a profile needs no process's address layout and cannot reveal one.
 */
#ifndef PROF_UNWIND_FRAME_H
#define PROF_UNWIND_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

/*
 * The high half is an id, which tells the kind and needs 31 bits. A native frame has an object's id
 * and an ELF virtual address in it: for a caller, the return address minus one, inside the call.
 * A script frame has the top bit, a PROF_RECORD_SCRIPT in the same capture, and a line or 0.
 */
typedef uint64_t prof_frame;

typedef enum {
    PROF_MARKER_FRAME, /* one of the constants below */
    PROF_NATIVE_FRAME,
    PROF_SCRIPT_FRAME,
} prof_frame_kind;

#define PROF_SCRIPT_BIT (UINT64_C(1) << 63)

/* What the profiler could not see. */
enum {
    PROF_FRAME_JIT = 1,        /* code that belongs to no object */
    PROF_FRAME_TRUNCATED,      /* more callers than PROF_MAX_DEPTH */
    PROF_FRAME_UNWIND_STOPPED, /* callers that could not be found */
    PROF_FRAME_LOST,           /* no room to store the stack */
    PROF_FRAME_UNSAMPLED,      /* CPU that the kernel counted where no signal could be taken */

    /* The leaf of a wait says what it was for. */
    PROF_FRAME_WAIT_DISK,
    PROF_FRAME_WAIT_SOCKET,
    PROF_FRAME_WAIT_PIPE,
    PROF_FRAME_WAIT_SLEEP,
    PROF_FRAME_WAIT_LOCK,
    PROF_FRAME_WAIT_CHILD,
    PROF_FRAME_WAIT_POLL,   /* on descriptors that are mixed or unknown */
    PROF_FRAME_WAIT_SELECT, /* the same, or on none at all */
    PROF_FRAME_WAIT_OTHER,

    PROF_FRAME_LUA_STRINGS, /* memory that all of a state's strings share */

    /* Generated code whose maker is known, and gaps in script frames. */
    PROF_FRAME_JIT_PCRE,
    PROF_FRAME_JIT_LUA,
    PROF_FRAME_JIT_PHP,
    PROF_FRAME_NATIVE_SKIPPED,    /* the walk jumped over native frames to the runtime's */
    PROF_FRAME_SCRIPT_UNREADABLE, /* script frames that failed a check */
    PROF_FRAME_MARKER_END,
};

#define PROF_MAX_DEPTH 256
#define PROF_MAX_BUILD_ID 32
#define PROF_MAX_OBJECT_PATH 1024

static inline prof_frame_kind prof_frame_kind_of(prof_frame frame)
{
    return frame >> 32 == 0          ? PROF_MARKER_FRAME
           : frame & PROF_SCRIPT_BIT ? PROF_SCRIPT_FRAME
                                     : PROF_NATIVE_FRAME;
}

static inline prof_frame prof_frame_make_script(uint32_t function, uint32_t line)
{
    return PROF_SCRIPT_BIT | (uint64_t)function << 32 | line;
}

/* Returns the record of a script frame's function. */
static inline uint32_t prof_frame_function(prof_frame frame)
{
    return (uint32_t)((frame & ~PROF_SCRIPT_BIT) >> 32);
}

static inline uint32_t prof_frame_line(prof_frame frame)
{
    return (uint32_t)frame;
}

/* Makes a native frame. */
static inline prof_frame prof_frame_make(uint32_t object, uint32_t address)
{
    return (uint64_t)object << 32 | address;
}

/* Returns the id of a native frame's object, and 0 for any other kind. */
static inline uint32_t prof_frame_object(prof_frame frame)
{
    return frame & PROF_SCRIPT_BIT ? 0 : (uint32_t)(frame >> 32);
}

static inline uint32_t prof_frame_address(prof_frame frame)
{
    return (uint32_t)frame;
}

/* Tells one build of an executable or library from every other. No padding: it is used as a key. */
typedef struct {
    uint8_t build_id[PROF_MAX_BUILD_ID]; /* zero beyond its length */
    uint32_t build_id_length;            /* 0 if the object has none */
    uint32_t is_main;                    /* the program itself */
    uint64_t fingerprint;                /* only without a build id: prof_object_fingerprint */
    uint64_t text_start;                 /* the executable segments, as ELF virtual addresses */
    uint64_t text_end;
    uint64_t text_offset; /* of text_start in the file */
} prof_object_identity;

/* Hashes the program headers and the start of PT_GNU_EH_FRAME, which file and memory share. */
static inline uint64_t prof_object_fingerprint(const void *headers, size_t headers_size,
                                               const void *frame_index, size_t frame_index_size)
{
    return prof_hash_bytes(prof_hash_bytes(0, headers, headers_size), frame_index,
                           frame_index_size < 4096 ? frame_index_size : 4096);
}

#endif
