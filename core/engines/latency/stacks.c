#include "engines/latency/stacks.h"

#include "scripts/walk.h"
#include "unwind/unwind.h"

uint64_t prof_state_hash(const prof_request_state *state)
{
    uint64_t hash = 1;

    for (const prof_state_step *step = state->steps; step < state->steps + state->depth; step++) {
        hash = step->text != NULL ? prof_hash_bytes(hash, step->text, strlen(step->text))
                                  : prof_hash_word(hash, step->function);
        if (step->detail_length > 0) {
            hash = prof_hash_bytes(hash, step->detail, step->detail_length);
        }
    }
    return hash;
}

static char *append(char *end, const char *text, size_t length)
{
    length = strnlen(text, length < PROF_MAX_SCRIPT_NAME ? length : PROF_MAX_SCRIPT_NAME);
    return (char *)memcpy(end, text, length) + length;
}

static prof_frame frame_of(prof_capture *capture, const prof_state_step *step)
{
    prof_script_key key;

    if (step->text == NULL) {
        return prof_unwind_locate(step->function);
    }
    key.first_line = 0;
    key.text[0] = key.text[1] = '\0'; /* no language and no file */
    char *end = append(key.text + 2, step->text, SIZE_MAX);
    if (step->detail_length > 0) {
        *end++ = ' ';
        end = append(end, step->detail, step->detail_length);
    }
    prof_record_spec spec = {PROF_RECORD_SCRIPT, &key, (size_t)(end - (char *)&key), 0, false};
    prof_ref ref = prof_table_put(&capture->table, &spec);

    return ref != 0 ? prof_frame_make_script(ref, 0) : PROF_FRAME_LOST;
}

prof_ref prof_stack_store(prof_capture *capture, const prof_request_state *state, const char *name,
                          const prof_frame *frames, size_t depth)
{
    /* Room is left for the steps, the name, and a sample's leaf. */
    const size_t most = PROF_MAX_DEPTH - PROF_MAX_STEPS - 2;
    prof_frame stack[PROF_MAX_DEPTH];
    size_t count = 0;

    for (; count < depth && count < most; count++) {
        stack[count] = frames[count];
    }
    if (depth > most) {
        stack[most - 1] = PROF_FRAME_TRUNCATED;
    }
    if (name != NULL) {
        stack[count++] = frame_of(capture, &(prof_state_step){.text = name});
    }
    for (size_t i = state != NULL ? state->depth : 0; i-- > 0;) {
        stack[count++] = frame_of(capture, &state->steps[i]);
    }
    if (count == 0) {
        stack[count++] = PROF_FRAME_UNSAMPLED;
    }
    prof_record_spec spec = {PROF_RECORD_CALLERS, stack, count * sizeof(*stack), 0, false};
    return prof_table_put(&capture->table, &spec);
}

prof_ref prof_stack_store_script(prof_capture *capture, const prof_request_state *state)
{
    prof_frame frames[PROF_MAX_DEPTH];
    prof_frame_list list = {frames, 0};

    prof_scripts_walk_suspended(&capture->table, state->script, &list);
    return prof_stack_store(capture, state, NULL, frames, list.depth);
}

prof_ref prof_stack_store_under(prof_capture *capture, const prof_request_state *state,
                                prof_ref stack)
{
    prof_frame frames[PROF_MAX_DEPTH];
    prof_record record;

    if (!prof_record_read(stack, PROF_RECORD_CALLERS, &record) ||
        record.key_size < sizeof(*frames)) {
        return 0;
    }
    size_t depth = record.key_size / sizeof(*frames);
    memcpy(frames, record.key, depth * sizeof(*frames));

    /* Its root is its state, which is put back even if the rest has to be cut. */
    return prof_stack_store(capture, state, PROF_STATE_ON_CPU, frames, depth - 1);
}
