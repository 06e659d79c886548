#include "profile/load.h"

#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "capture/captures.h"
#include "capture/durations.h"
#include "capture/tags.h"
#include "context/labels.h"
#include "profile/load_latency.h"
#include "profile/tags.h"
#include "store/dictionary.h"
#include "store/names.h"

_Static_assert(PROF_MAX_NAME <= PROF_MAX_KEY, "names are read into a record's key");

#define RECENT_SITES 8192

/* Which of a sample's amounts is being filled. */
typedef enum {
    AMOUNT,
    BASE,
    ALLOCATED,
} column;

/* Most frames have been seen before, and one comparison here spares them two look-ups. */
typedef struct {
    prof_frame frame;
    uint32_t site;
    bool is_filled;
} recent_site;

typedef struct prof_load {
    prof_profile *profile;
    column column;
    double scale;
    struct {
        double count;
        double value;
        double requests;
    } remainders;
    int64_t total;
    prof_map objects; /* dictionary id -> index in the profile */
    prof_map names;   /* id -> text */
    prof_map tags;    /* ref -> text */
    recent_site *recent_sites;
    prof_record scratch;
} loader;

bool prof_load_result(const prof_profile *profile, bool succeeded, prof_error *error)
{
    if (prof_profile_failed(profile)) {
        return prof_fail_no_memory(error);
    }
    return succeeded || prof_fail_damaged(error);
}

static bool read_object(uint32_t id, prof_record *record, prof_object_identity *identity)
{
    if (!prof_record_read(id, PROF_RECORD_OBJECT, record) || record->key_size < sizeof(*identity)) {
        return false;
    }
    memcpy(identity, record->key, sizeof(*identity));
    return identity->build_id_length <= PROF_MAX_BUILD_ID;
}

/* The loader's own maps report their failure through the profile. */
static void *cached(loader *load, prof_map *cache, uint32_t id, bool *is_new)
{
    void *slot = prof_map_slot(cache, &id, sizeof(id), is_new);
    load->profile->scratch.failed |= slot == NULL;
    return slot;
}

static uint32_t object_of(loader *load, uint32_t id)
{
    bool is_new;
    uint32_t *index = cached(load, &load->objects, id, &is_new);
    prof_object_identity identity;

    if (is_new) {
        const char *path = load->scratch.key + offsetof(prof_object_key, path);
        *index = read_object(id, &load->scratch, &identity)
                     ? prof_profile_add_object(load->profile, &identity, path)
                     : PROF_NO_INDEX;
    }
    return index != NULL ? *index : PROF_NO_INDEX;
}

/* NULL if the id is garbage. */
static const char *name_of(loader *load, uint32_t id)
{
    bool is_new;
    const char **text = cached(load, &load->names, id, &is_new);

    if (is_new && prof_names_read(id, load->scratch.key)) {
        *text = prof_profile_text(load->profile, load->scratch.key);
    }
    return text != NULL ? *text : NULL;
}

/* False if the ref is garbage. */
static bool tags_of(loader *load, prof_ref ref, const char **tags)
{
    bool is_new = false;
    const char **text = ref != 0 ? cached(load, &load->tags, ref, &is_new) : NULL;
    prof_tags recorded;

    if (is_new && prof_tags_get(ref, &load->scratch, &recorded)) {
        *text = prof_tags_import(load->profile, &recorded);
    }
    *tags = text != NULL ? *text : NULL;
    return ref == 0 || *tags != NULL;
}

static uint32_t add_script_site(loader *load, prof_frame frame)
{
    const prof_record *record = &load->scratch;
    prof_script script = {.language = record->key + offsetof(prof_script_key, text)};

    if (!prof_record_read(prof_frame_function(frame), PROF_RECORD_SCRIPT, &load->scratch) ||
        record->key_size < offsetof(prof_script_key, text)) {
        return PROF_NO_INDEX;
    }
    const char *end = record->key + record->key_size;
    memcpy(&script.first_line, record->key, sizeof(script.first_line));
    script.file = strchr(script.language, '\0') + 1;
    if (script.file > end || (script.name = strchr(script.file, '\0') + 1) > end) {
        return PROF_NO_INDEX;
    }
    if (script.language[0] == '\0') {
        return prof_profile_add_marker_site(load->profile, script.name); /* a request's state */
    }
    return prof_profile_add_script_site(load->profile, &script, prof_frame_line(frame));
}

static uint32_t add_site(loader *load, prof_frame frame)
{
    if (prof_frame_kind_of(frame) == PROF_SCRIPT_FRAME) {
        return add_script_site(load, frame);
    }
    if (prof_frame_kind_of(frame) == PROF_NATIVE_FRAME) {
        return prof_profile_add_site(load->profile, object_of(load, prof_frame_object(frame)),
                                     prof_frame_address(frame));
    }
    return prof_profile_add_marker_site(load->profile, prof_marker_name(frame));
}

static uint32_t site_of(loader *load, prof_frame frame)
{
    recent_site *recent = &load->recent_sites[prof_hash_word(0, frame) % RECENT_SITES];

    if (!recent->is_filled || recent->frame != frame) {
        *recent = (recent_site){frame, add_site(load, frame), true};
    }
    return recent->site;
}

static bool labels_of(loader *load, prof_label label, int32_t pid, prof_labels *labels)
{
    *labels = (prof_labels){
        .server = name_of(load, prof_label_server(label)),
        .location = name_of(load, prof_label_location(label)),
        .pid = pid,
    };
    return labels->server != NULL && labels->location != NULL;
}

bool prof_load_labels(loader *load, uint64_t label, int32_t pid, prof_ref tags, prof_labels *labels)
{
    return labels_of(load, label, pid, labels) && tags_of(load, tags, &labels->tags);
}

size_t prof_load_stack(loader *load, prof_frame leaf, prof_ref callers,
                       uint32_t sites[PROF_MAX_DEPTH])
{
    prof_frame frames[PROF_MAX_DEPTH] = {leaf};
    size_t depth = leaf != 0;

    if (callers != 0) {
        if (!prof_record_read(callers, PROF_RECORD_CALLERS, &load->scratch) ||
            load->scratch.key_size > sizeof(frames) - sizeof(frames[0])) {
            return 0;
        }
        memcpy(frames + depth, load->scratch.key, load->scratch.key_size);
        depth += load->scratch.key_size / sizeof(frames[0]);
    }
    for (size_t i = 0; i < depth; i++) {
        if ((sites[i] = site_of(load, frames[i])) == PROF_NO_INDEX) {
            return 0;
        }
    }
    return depth;
}

/* Scales an amount in place, and leaves what rounding took for the next. False if it is garbage. */
static bool weigh(loader *load, int64_t *amount, double *remainder)
{
    double scaled = (double)*amount * load->scale;

    if (fabs(scaled) > (double)PROF_MAX_AMOUNT || load->total > PROF_MAX_TOTAL) {
        return false;
    }
    if (load->scale != 1 && *amount > 0) {
        *amount = llround(scaled + *remainder);
        *remainder += scaled - (double)*amount;
    }
    /* A counter can be caught in the middle of a move. */
    *amount = *amount > 0 ? *amount : 0;
    load->total += *amount;
    return true;
}

static bool add_sample(loader *load, const prof_sample_key *key, prof_amount amount)
{
    bool has_class = key->leaf - PROF_FRAME_FIRST_CLASS < PROF_DURATION_CLASSES;
    uint32_t sites[PROF_MAX_DEPTH];
    prof_labels labels;

    if (!weigh(load, &amount.count, &load->remainders.count) ||
        !weigh(load, &amount.value, &load->remainders.value)) {
        return false;
    }
    if (amount.count == 0 && amount.value == 0) {
        return true;
    }
    size_t depth = prof_load_stack(load, has_class ? 0 : key->leaf, key->callers, sites);
    if (depth == 0 || !labels_of(load, key->label, key->pid, &labels) ||
        !tags_of(load, key->tags, &labels.tags)) {
        return false;
    }
    labels.thread = key->thread;
    prof_sample *sample = prof_profile_add_sample(load->profile, sites, depth, &labels);
    if (sample != NULL) {
        sample->duration_class = has_class ? (uint32_t)(key->leaf - PROF_FRAME_FIRST_CLASS) : 0;
        *(load->column == AMOUNT ? &sample->amount
          : load->column == BASE ? &sample->base
                                 : &sample->allocated) = amount;
    }
    return sample != NULL;
}

/* Garbage wraps around, and is caught when it is weighed. */
static int64_t minus(int64_t allocated, int64_t freed)
{
    return (int64_t)((uint64_t)allocated - (uint64_t)freed);
}

static bool visit_sample(void *context, const prof_record *record)
{
    loader *load = context;
    prof_amount amount = {record->values[PROF_SAMPLE_COUNT], record->values[PROF_SAMPLE_VALUE]};
    prof_sample_key key;

    if (record->key_size != sizeof(key)) {
        return false;
    }
    memcpy(&key, record->key, sizeof(key));
    if (load->column != ALLOCATED) {
        amount.count = minus(amount.count, record->values[PROF_SAMPLE_FREED_COUNT]);
        amount.value = minus(amount.value, record->values[PROF_SAMPLE_FREED_VALUE]);
    } else if (key.counts_frees) {
        load->profile->has_allocated = true;
    } else {
        return true;
    }
    return add_sample(load, &key, amount);
}

static bool add_requests(loader *load, prof_label label, int32_t pid, int64_t count)
{
    prof_labels labels;
    prof_requests *requests = labels_of(load, label, pid, &labels)
                                  ? prof_profile_add_requests(load->profile, &labels)
                                  : NULL;

    if (requests != NULL) {
        *(load->column == BASE ? &requests->base_count : &requests->count) += count;
    }
    return requests != NULL;
}

static bool visit_requests(void *context, const prof_record *record)
{
    loader *load = context;
    int64_t count = record->values[0];
    prof_requests_key key;

    if (record->key_size != sizeof(key) || !weigh(load, &count, &load->remainders.requests)) {
        return false;
    }
    memcpy(&key, record->key, sizeof(key));
    if (key.pid >= 0) {
        return add_requests(load, key.label, (int32_t)key.pid, count);
    }
    load->profile->has_split_requests = true;

    /* These are also counted by label, under pid 0. Moving them from there makes both sums right.
     */
    return key.pid > INT32_MIN && add_requests(load, key.label, (int32_t)-key.pid, count) &&
           add_requests(load, key.label, 0, -count);
}

static bool load_lost_requests(loader *load, const prof_capture *capture)
{
    int64_t count = capture->lost_requests;

    return weigh(load, &count, &load->remainders.requests) &&
           (count == 0 || add_requests(load, PROF_LABEL_LOST, 0, count));
}

/* Latency counts requests by itself, each once and where it ended. */
static bool load_requests(loader *load, const prof_capture *capture, size_t first_sample)
{
    if (capture->settings.event == PROF_EVENT_LATENCY) {
        return prof_load_latency(load, load->profile, capture, first_sample,
                                 load->column == BASE ? load->scale : 0);
    }
    return prof_table_each(&capture->table, PROF_RECORD_REQUESTS, visit_requests, load) &&
           load_lost_requests(load, capture);
}

static bool load_capture(prof_profile *profile, prof_capture *capture, column filled, double scale,
                         prof_error *error)
{
    loader load = {
        .profile = profile,
        .column = filled,
        .scale = scale,
        .objects = PROF_MAP_OF(uint32_t),
        .names = PROF_MAP_OF(const char *),
        .tags = PROF_MAP_OF(const char *),
        .recent_sites = prof_alloc(RECENT_SITES, sizeof(recent_site)),
    };
    if (load.recent_sites == NULL) {
        return prof_fail_no_memory(error);
    }
    if (profile->earliest_unix_ns == 0 || capture->started_unix_ns < profile->earliest_unix_ns) {
        profile->earliest_unix_ns = capture->started_unix_ns;
    }
    size_t first = prof_profile_sample_count(profile);
    bool succeeded = prof_table_each(&capture->table, PROF_RECORD_SAMPLE, visit_sample, &load) &&
                     (filled == ALLOCATED || load_requests(&load, capture, first)) &&
                     add_sample(&load, &(prof_sample_key){.leaf = PROF_FRAME_LOST},
                                (prof_amount){capture->lost_count, capture->lost_value});

    prof_calibrate(profile, first, capture);
    prof_map_free(&load.objects);
    prof_map_free(&load.names);
    prof_map_free(&load.tags);
    prof_free(load.recent_sites);
    return prof_load_result(profile, succeeded, error);
}

bool prof_load_samples(prof_profile *profile, prof_capture *capture, prof_error *error)
{
    return load_capture(profile, capture, AMOUNT, 1, error);
}

bool prof_load_allocated(prof_profile *profile, prof_capture *capture, prof_error *error)
{
    if (capture->settings.event != PROF_EVENT_HEAP) {
        return true;
    }
    if (capture->settings.duration_ns != 0) {
        return load_capture(profile, capture, ALLOCATED, 1, error);
    }
    prof_capture *continuous = prof_continuous_heap(NULL);
    bool succeeded = continuous == NULL ||
                     continuous->settings.engine != capture->settings.engine ||
                     load_capture(profile, continuous, ALLOCATED, 1, error);
    prof_capture_unpin(continuous);
    return succeeded;
}

bool prof_load_base(prof_profile *profile, prof_capture *capture, double scale, prof_error *error)
{
    profile->base_period = capture->settings.period;
    profile->base_scale = scale;
    return load_capture(profile, capture, BASE, scale, error);
}

static bool visit_role(void *context, const prof_record *record)
{
    prof_profile *profile = context;
    prof_object_identity identity;
    prof_record object;
    prof_frame function;

    if (record->key_size < sizeof(function)) {
        return false;
    }
    memcpy(&function, record->key, sizeof(function));
    if (!read_object(prof_frame_object(function), &object, &identity)) {
        return false;
    }
    uint32_t index = prof_map_find(&profile->objects, &identity, sizeof(identity));
    if (index != PROF_NO_INDEX) {
        prof_profile_add_role(profile, index, prof_frame_address(function),
                              record->key + offsetof(prof_role_key, name), record->ref);
    }
    return true;
}

bool prof_load_roles(prof_profile *profile, prof_error *error)
{
    const prof_table *dictionary = &prof_region.header->dictionary;
    return prof_load_result(
        profile, prof_table_each(dictionary, PROF_RECORD_ROLE, visit_role, profile), error);
}
