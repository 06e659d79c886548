/* A record is a count, a depth and that many words. The first is the heading: 0, 3, version 0. */
#include "engines/gperftools/cpu_file.h"

#include "unwind/cursor.h"

#define HEADING_DEPTH 3

static uintptr_t read_word(prof_cursor *cursor)
{
    uintptr_t word = 0;
    prof_cursor_copy(cursor, &word, sizeof(word));
    return word;
}

static prof_cpu_file_state state_after(prof_cpu_file_state state, const prof_cpu_file_stack *record)
{
    if (record->count > 0) {
        return state == PROF_CPU_FILE_IN_STACKS ? state : PROF_CPU_FILE_DAMAGED;
    }
    bool is_first = state == PROF_CPU_FILE_AT_START;
    if (record->depth != (is_first ? HEADING_DEPTH : 1) || record->addresses[0] != 0) {
        return PROF_CPU_FILE_DAMAGED;
    }
    return is_first ? PROF_CPU_FILE_IN_STACKS : PROF_CPU_FILE_ENDED;
}

size_t prof_cpu_file_read(prof_cpu_file_state *state, const void *bytes, size_t size,
                          prof_cpu_file_visitor *visit, void *context)
{
    prof_cursor cursor = prof_cursor_over(bytes, size);
    prof_cpu_file_stack record = {0};
    size_t used = 0;

    while (*state < PROF_CPU_FILE_ENDED) {
        uintptr_t count = read_word(&cursor);
        record.count = (uint32_t)count;
        record.depth = read_word(&cursor);
        if (!cursor.failed &&
            (record.count != count || record.depth == 0 || record.depth > PROF_CPU_FILE_DEPTH)) {
            *state = PROF_CPU_FILE_DAMAGED;
            break;
        }
        prof_cursor_copy(&cursor, record.addresses, record.depth * sizeof(uintptr_t));
        if (cursor.failed) {
            break;
        }
        used = size - cursor.left;
        *state = state_after(*state, &record);
        if (*state == PROF_CPU_FILE_IN_STACKS && record.count > 0) {
            visit(context, &record);
        }
    }
    return used;
}
