#include "capture/record.h"

#include <string.h>

#include "capture/segments.h"
#include "capture/tags.h"
#include "store/names.h"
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

static prof_ref put_sample(prof_capture *capture, prof_sample_key *key, const prof_tags *tags,
                           int64_t weight)
{
    prof_record_spec spec = {
        .kind = PROF_RECORD_SAMPLE,
        .key = key,
        .key_size = sizeof(*key),
        .value_count = key->counts_frees ? PROF_HEAP_SAMPLE_VALUES : PROF_SAMPLE_VALUES,
        .is_essential = key->leaf == PROF_FRAME_LOST,
    };
    if (prof_capture_is_continuous_heap(capture)) {
        prof_names_hold_for_heap(key->label, capture->handle);
    }
    return tags != NULL && tags->count > 0 ? prof_tags_put_sample(capture, &spec, key, tags, weight)
                                           : prof_table_put(&capture->table, &spec);
}

static prof_ref put_stack(prof_capture *capture, const prof_observation *seen, prof_sample_key key)
{
    key.leaf = seen->frames[0];
    key.thread = key.pid != 0 ? seen->thread : 0;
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
    return put_sample(capture, &key, seen->tags, seen->value);
}

static prof_ref record(prof_capture *capture, const prof_observation *seen, pid_t pid,
                       bool counts_frees)
{
    prof_sample_key lost = {
        .leaf = PROF_FRAME_LOST,
        .label = seen->label,
        .pid = prof_capture_is_continuous_heap(capture) ? 0 : pid,
        .counts_frees = counts_frees,
    };
    prof_ref sample = put_stack(capture, seen, lost);

    if (sample == 0) {
        add(&prof_region.header->statistics.lost_samples, seen->value != 0);
        sample = put_sample(capture, &lost, seen->tags, 0);
    }
    if (charge(sample, seen->count, seen->value) == 0) {
        add(&capture->lost_count, seen->count);
        add(&capture->lost_value, seen->value);
        return 0;
    }
    return sample;
}

prof_ref prof_record_sample(prof_capture *capture, const prof_observation *seen)
{
    return record(capture, seen, prof_self.pid, false);
}

prof_ref prof_record_sample_of(prof_capture *capture, const prof_observation *seen, pid_t pid)
{
    return record(capture, seen, pid, false);
}

prof_ref prof_record_allocation(prof_capture *capture, const prof_observation *seen)
{
    return record(capture, seen, prof_self.pid, true);
}

void prof_record_free(prof_capture *capture, prof_ref sample, int64_t count, int64_t value)
{
    prof_counter *values = prof_record_counters(sample);

    if (prof_capture_is_continuous_heap(capture)) {
        return;
    }
    if (values != NULL) {
        add(&values[PROF_SAMPLE_FREED_COUNT], count);
        add(&values[PROF_SAMPLE_FREED_VALUE], value);
    } else {
        add(&capture->lost_count, -count);
        add(&capture->lost_value, -value);
    }
}

static bool read_key(prof_ref sample, prof_record *scratch, prof_sample_key *key)
{
    if (!prof_record_read(sample, PROF_RECORD_SAMPLE, scratch) ||
        scratch->key_size != sizeof(*key)) {
        return false;
    }
    memcpy(key, scratch->key, sizeof(*key));
    return true;
}

bool prof_record_recall(prof_ref sample, prof_frame frames[PROF_MAX_DEPTH], prof_tags *tags,
                        prof_observation *seen)
{
    prof_record scratch;
    prof_sample_key key;

    if (!read_key(sample, &scratch, &key) || !prof_tags_get(key.tags, &scratch, tags)) {
        return false;
    }
    frames[0] = key.leaf;
    *seen = (prof_observation){.frames = frames, .depth = 1, .label = key.label, .tags = tags};
    if (key.callers == 0) {
        return true;
    }
    if (!prof_record_read(key.callers, PROF_RECORD_CALLERS, &scratch) ||
        scratch.key_size > (PROF_MAX_DEPTH - 1) * sizeof(prof_frame)) {
        return false;
    }
    memcpy(frames + 1, scratch.key, scratch.key_size);
    seen->depth += scratch.key_size / sizeof(prof_frame);
    return true;
}

void prof_record_adopt(prof_capture *capture, prof_frame *frames, size_t depth)
{
    prof_record function;

    for (prof_frame *frame = frames; frame < frames + depth; frame++) {
        prof_ref ref = 0;

        if (prof_frame_kind_of(*frame) != PROF_SCRIPT_FRAME) {
            continue;
        }
        if (prof_record_read(prof_frame_function(*frame), PROF_RECORD_SCRIPT, &function)) {
            prof_record_spec spec = {PROF_RECORD_SCRIPT, function.key, function.key_size, 0, false};
            ref = prof_table_put(&capture->table, &spec);
        }
        *frame = ref != 0 ? prof_frame_make_script(ref, prof_frame_line(*frame)) : PROF_FRAME_LOST;
    }
}

prof_ref prof_record_with_label(prof_capture *capture, prof_ref sample, uint64_t label)
{
    prof_record scratch;
    prof_sample_key key;

    if (!read_key(sample, &scratch, &key)) {
        return sample;
    }
    key.label = label;
    prof_ref other = put_sample(capture, &key, NULL, 0);
    return other != 0 ? other : sample;
}

prof_ref prof_record_with_tags(prof_capture *capture, prof_ref sample, const prof_tags *tags,
                               int64_t weight)
{
    prof_record scratch;
    prof_sample_key key;
    prof_ref other = read_key(sample, &scratch, &key) ? put_sample(capture, &key, tags, weight) : 0;

    return other != 0 ? other : sample;
}

void prof_record_move(prof_ref from, prof_ref to, int64_t count, int64_t value)
{
    if (from != to && charge(to, count, value) != 0) {
        charge(from, -count, -value);
    }
}

static prof_counter *requests_of(prof_capture *capture, uint64_t label, int64_t pid)
{
    prof_requests_key key = {label, pid};
    prof_record_spec spec = {PROF_RECORD_REQUESTS, &key, sizeof(key), 1, true};

    return prof_record_counters(prof_table_put(&capture->table, &spec));
}

/* Counts by worker and label together may fill half a segment's share, or half of a capture. */
static bool has_room_for_detail(const prof_capture *capture)
{
    bool is_segment = capture->settings.kind == PROF_KIND_SEGMENT;
    uint32_t room = is_segment ? prof_segment_share() : capture->table.chunk_quota;

    return capture->table.chunks <= (room + 1) / 2;
}

void prof_record_requests(prof_capture *capture, uint64_t label, int64_t count)
{
    if (prof_capture_is_continuous_heap(capture)) {
        return;
    }
    bool is_detailed = has_room_for_detail(capture);
    prof_counter *by_worker =
        is_detailed ? NULL : requests_of(capture, PROF_LABEL_LOST, -prof_self.pid);
    prof_counter *by_label = requests_of(capture, label, is_detailed ? prof_self.pid : 0);

    add(by_label != NULL ? by_label : &capture->lost_requests, count);
    if (by_worker != NULL) {
        add(by_worker, count);
    }
}

void prof_record_note(prof_capture *capture, const char *text)
{
    prof_record_spec spec = {PROF_RECORD_NOTE, text, strnlen(text, PROF_MAX_KEY), 0, true};
    prof_table_put(&capture->table, &spec);
}

void prof_record_note_bytes(prof_capture *capture, int64_t bytes, const char *text)
{
    prof_record_spec spec = {PROF_RECORD_NOTE, text, strnlen(text, PROF_MAX_KEY), 1, true};
    prof_counter *sum =
        bytes != 0 ? prof_record_counters(prof_table_put(&capture->table, &spec)) : NULL;

    if (sum != NULL) {
        add(sum, bytes);
    }
}
