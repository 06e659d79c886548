#include "capture/record.h"

#include <string.h>

#include "base/thread.h"
#include "capture/labels.h"
#include "store/workers.h"

static void add(prof_counter *counter, int64_t amount)
{
    atomic_fetch_add_explicit(counter, amount, memory_order_relaxed);
}

static prof_ref charge(prof_ref sample, int64_t count, int64_t value)
{
    prof_counter *values = prof_record_counters(sample);
    if (values == NULL) {
        return 0;
    }
    add(&values[PROF_SAMPLE_COUNT], count);
    add(&values[PROF_SAMPLE_VALUE], value);
    return sample;
}

static prof_ref put_sample(prof_capture *capture, const prof_sample_key *key)
{
    prof_record_spec spec = {
        .kind = PROF_RECORD_SAMPLE,
        .key = key,
        .key_size = sizeof(*key),
        .value_count = PROF_SAMPLE_VALUES,
        .is_essential = key->leaf == PROF_FRAME_LOST,
    };
    return prof_table_put(&capture->table, &spec);
}

static prof_ref put_stack(prof_capture *capture, const prof_observation *seen)
{
    prof_sample_key key = {
        .leaf = seen->frames[0],
        .label = seen->label,
        .pid = prof_self.pid,
        .thread = seen->thread,
    };
    if (seen->depth > 1) {
        prof_record_spec callers = {
            .kind = PROF_RECORD_CALLERS,
            .key = seen->frames + 1,
            .key_size = (seen->depth - 1) * sizeof(prof_frame),
        };
        if ((key.callers = prof_table_put(&capture->table, &callers)) == 0) {
            return 0;
        }
    }
    return put_sample(capture, &key);
}

prof_ref prof_record_sample(prof_capture *capture, const prof_observation *seen)
{
    prof_ref sample = put_stack(capture, seen);

    if (sample == 0) {
        prof_sample_key lost = {
            .leaf = PROF_FRAME_LOST, .label = seen->label, .pid = prof_self.pid};
        sample = put_sample(capture, &lost);
    }
    if (charge(sample, seen->count, seen->value) == 0) {
        add(&capture->lost_count, seen->count);
        add(&capture->lost_value, seen->value);
        return 0;
    }
    return sample;
}

void prof_record_own_sample(prof_capture *capture, const prof_frame *frames, size_t depth,
                            int64_t count, int64_t value)
{
    uint64_t connection;
    prof_observation seen = {
        frames, depth, prof_label_current(&connection), prof_thread_id(), count, value,
    };
    prof_ref sample = prof_record_sample(capture, &seen);

    if (connection != 0 && sample != 0) {
        prof_label_keep_waiting(connection,
                                &(prof_waiting_sample){capture->handle, sample, count, value});
    }
}

prof_ref prof_record_relabel(prof_capture *capture, prof_ref sample, uint64_t label, int64_t count,
                             int64_t value)
{
    prof_record record;
    prof_sample_key key;

    if (!prof_record_read(sample, PROF_RECORD_SAMPLE, &record) || record.key_size != sizeof(key)) {
        return sample;
    }
    memcpy(&key, record.key, sizeof(key));
    key.label = label;
    prof_ref moved = put_sample(capture, &key);
    if (moved == sample || charge(moved, count, value) == 0) {
        return sample;
    }
    charge(sample, -count, -value);
    return moved;
}

void prof_record_request(prof_capture *capture, uint64_t label)
{
    prof_requests_key key = {label, prof_self.pid};
    prof_record_spec spec = {PROF_RECORD_REQUESTS, &key, sizeof(key), 1, true};
    prof_counter *count = prof_record_counters(prof_table_put(&capture->table, &spec));

    if (count != NULL) {
        add(count, 1);
    }
}

void prof_record_note(prof_capture *capture, const char *text)
{
    prof_record_spec spec = {PROF_RECORD_NOTE, text, strnlen(text, PROF_MAX_KEY), 0, true};
    prof_table_put(&capture->table, &spec);
}
