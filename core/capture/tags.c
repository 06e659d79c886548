#include "capture/tags.h"

#include <string.h>

#include "base/hash.h"
#include "capture/segments.h"

/* What a new combination of a stack and tags takes in the table, at most. */
#define RECORD_BYTES 96

/* While the capture's weight grows by a factor of e, new values get this part of the room left. */
#define PART_FOR_NEW_VALUES 4

typedef struct {
    prof_capture *capture;
    const prof_tags *tags;
    double weight;
    double total; /* of all samples with tags */
    double room;  /* bytes */
    bool is_scarce;
    prof_ref refs[PROF_MAX_LABELS];
    prof_counter *kept[PROF_MAX_LABELS]; /* the counters of a tag that has a value, or NULL */
} choice;

static int64_t budget_of(const prof_capture *capture)
{
    return capture->settings.kind == PROF_KIND_SEGMENT
               ? (int64_t)prof_segment_share() * PROF_CHUNK_SIZE / 2
               : (int64_t)capture->table.chunk_quota * PROF_CHUNK_SIZE / 4;
}

static prof_record_spec spec_of(const prof_tag *tag)
{
    return (prof_record_spec){PROF_RECORD_TAG, tag, offsetof(prof_tag, text) + tag->length,
                              PROF_TAG_VALUES, tag->length == 0};
}

static prof_record_spec set_of(const prof_ref *refs, size_t count)
{
    return (prof_record_spec){PROF_RECORD_TAGS, refs, count * sizeof(*refs), 0, true};
}

static prof_ref put_set(prof_capture *capture, const prof_ref *refs, size_t count)
{
    prof_record_spec set = set_of(refs, count);

    for (size_t i = 0; i < count; i++) {
        if (refs[i] == 0) {
            return 0;
        }
    }
    return prof_table_put(&capture->table, &set);
}

static void fold(choice *made, size_t i)
{
    prof_tag folded = {.state = PROF_TAG_FOLDED};

    memcpy(folded.name, made->tags->items[i].name, sizeof(folded.name));
    prof_record_spec spec = spec_of(&folded);
    made->refs[i] = prof_table_put(&made->capture->table, &spec);
    made->kept[i] = NULL;
}

static bool admits(const choice *made, size_t i, size_t bytes)
{
    uint64_t random = prof_hash_word(prof_hash_word(i, (uint64_t)(int64_t)made->total), 0);
    double cost = (double)((bytes + RECORD_BYTES) * made->tags->count * PART_FOR_NEW_VALUES);

    return !made->is_scarce ||
           (double)(uint32_t)random / UINT32_MAX * made->total < made->weight * made->room / cost;
}

static void choose_value(choice *made, size_t i)
{
    prof_table *table = &made->capture->table;
    prof_record_spec spec = spec_of(&made->tags->items[i]);
    size_t bytes = spec.key_size + 40;

    if (made->tags->items[i].length == 0) {
        made->refs[i] = prof_table_put(table, &spec);
        return;
    }
    if ((made->refs[i] = prof_table_find(table, &spec)) == 0 && admits(made, i, bytes)) {
        made->refs[i] = prof_table_put(table, &spec);
        atomic_fetch_add(&made->capture->tag_bytes, bytes);
    }
    if ((made->kept[i] = prof_record_counters(made->refs[i])) != NULL) {
        atomic_fetch_add(&made->kept[i][PROF_TAG_WEIGHT], (int64_t)made->weight);
    } else {
        fold(made, i);
    }
}

/* The lightest value pays for a new record, since the combination is rare because of it. */
static void pay_for_record(choice *made)
{
    prof_counter *payer = NULL;

    for (size_t i = 0; i < made->tags->count; i++) {
        prof_counter *value = made->kept[i];

        if (value != NULL && made->is_scarce &&
            (made->room <= 0 || (double)value[PROF_TAG_BYTES] * made->total >
                                    made->room * (double)value[PROF_TAG_WEIGHT])) {
            fold(made, i);
        } else if (value != NULL &&
                   (payer == NULL || value[PROF_TAG_WEIGHT] < payer[PROF_TAG_WEIGHT])) {
            payer = value;
        }
    }
    if (payer != NULL) {
        atomic_fetch_add(&payer[PROF_TAG_BYTES], made->is_scarce ? RECORD_BYTES : 0);
        atomic_fetch_add(&made->capture->tag_bytes, RECORD_BYTES);
    }
}

static prof_ref find_sample(const choice *made, const prof_record_spec *spec, prof_sample_key *key)
{
    prof_record_spec set = set_of(made->refs, made->tags->count);

    key->tags = prof_table_find(&made->capture->table, &set);
    return key->tags != 0 ? prof_table_find(&made->capture->table, spec) : 0;
}

prof_ref prof_tags_put_sample(prof_capture *capture, const prof_record_spec *spec,
                              prof_sample_key *key, const prof_tags *tags, int64_t weight)
{
    double budget = (double)budget_of(capture);
    uint64_t before = atomic_fetch_add(&capture->tag_weight, weight);
    choice made = {
        .capture = capture,
        .tags = tags,
        .weight = (double)weight,
        .total = (double)((before + (uint64_t)weight) % (UINT64_C(1) << 62)),
        .room = budget - (double)capture->tag_bytes,
    };

    /* Records of [lost] may go beyond the quota, so they must stay few. */
    made.room = spec->is_essential ? 0 : made.room;
    made.is_scarce = made.room < budget / 2;
    for (size_t i = 0; i < tags->count; i++) {
        choose_value(&made, i);
    }
    prof_ref sample = find_sample(&made, spec, key);
    if (sample != 0) {
        return sample;
    }
    pay_for_record(&made);
    key->tags = put_set(capture, made.refs, tags->count);
    return key->tags != 0 ? prof_table_put(&capture->table, spec) : 0;
}

prof_ref prof_tags_put(prof_capture *capture, const prof_tags *tags)
{
    prof_ref refs[PROF_MAX_LABELS];

    for (size_t i = 0; i < tags->count; i++) {
        prof_record_spec spec = spec_of(&tags->items[i]);
        refs[i] = prof_table_put(&capture->table, &spec);
    }
    return tags->count > 0 ? put_set(capture, refs, tags->count) : 0;
}

bool prof_tags_get(prof_ref ref, prof_record *scratch, prof_tags *tags)
{
    prof_ref refs[PROF_MAX_LABELS];

    tags->count = 0;
    if (ref == 0) {
        return true;
    }
    if (!prof_record_read(ref, PROF_RECORD_TAGS, scratch) || scratch->key_size > sizeof(refs)) {
        return false;
    }
    memcpy(refs, scratch->key, scratch->key_size);
    for (size_t count = scratch->key_size / sizeof(*refs); tags->count < count; tags->count++) {
        prof_tag *tag = &tags->items[tags->count];

        if (!prof_record_read(refs[tags->count], PROF_RECORD_TAG, scratch) ||
            scratch->key_size > sizeof(*tag) || scratch->key_size < offsetof(prof_tag, text)) {
            return false;
        }
        memcpy(tag, scratch->key, scratch->key_size);
        tag->name[PROF_MAX_LABEL_NAME] = '\0';
        tag->length = (uint8_t)(scratch->key_size - offsetof(prof_tag, text));
    }
    return true;
}
