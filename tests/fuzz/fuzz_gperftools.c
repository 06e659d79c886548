/* libprofiler's file reads the same whole and in pieces. The last byte sets their size. */
#include "base/hash.h"
#include "engines/gperftools/cpu_file.h"
#include "fuzz.h"

typedef struct {
    prof_cpu_file_state state;
    uint64_t digest;
} reading;

static void visit(void *context, const prof_cpu_file_stack *stack)
{
    reading *into = context;

    assert(stack->count >= 1 && stack->depth >= 1 && stack->depth <= PROF_CPU_FILE_DEPTH);
    into->digest = prof_hash_bytes(prof_hash_word(into->digest, stack->count), stack->addresses,
                                   stack->depth * sizeof(uintptr_t));
}

static reading read_in_pieces(const uint8_t *data, size_t size, size_t piece)
{
    reading result = {PROF_CPU_FILE_AT_START, 0};

    for (size_t used = 0, arrived = 0; arrived < size;) {
        arrived = size - arrived > piece ? arrived + piece : size;
        used += prof_cpu_file_read(&result.state, data + used, arrived - used, visit, &result);
        assert(used <= arrived);
    }
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    reading whole = read_in_pieces(data, size, size);
    reading pieces = read_in_pieces(data, size, size > 0 ? 1 + data[size - 1] : 1);

    assert(whole.state == pieces.state && whole.digest == pieces.digest);
    return 0;
}
