#include "profile/summary.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "profile/script_lines.h"
#include "profile/tags.h"

typedef struct {
    prof_code_total sum;
    size_t last_sample; /* the last that was added to the total, counting from 1 */
    int64_t caller_weight;
} code_tally;

static int larger_first(int64_t a, int64_t b)
{
    return (a < b) - (a > b);
}

static int larger_change_first(int64_t a, int64_t base_a, int64_t b, int64_t base_b)
{
    return larger_first(llabs(a - base_a), llabs(b - base_b));
}

static int compare_code(const void *left, const void *right)
{
    const prof_code_total *a = left;
    const prof_code_total *b = right;
    int order = larger_change_first(a->self, a->base_self, b->self, b->base_self);

    order = order ? order : larger_change_first(a->total, a->base_total, b->total, b->base_total);
    /* Of callers with the same total, the nearest to the work says most. */
    order = order ? order : larger_first(b->height, a->height);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : strcmp(a->object_name, b->object_name);
}

static int compare_labels(const void *left, const void *right)
{
    const prof_label_total *a = left;
    const prof_label_total *b = right;
    /* A sum of many rare values must not hide the heaviest. */
    int order = prof_tags_have_value(b->labels.tags) - prof_tags_have_value(a->labels.tags);

    order = order ? order : larger_change_first(a->total, a->base_total, b->total, b->base_total);
    order = order ? order : larger_first(a->requests, b->requests);
    order = order ? order : strcmp(a->labels.server, b->labels.server);
    order = order ? order : strcmp(a->labels.location, b->labels.location);
    if (order == 0 && a->labels.tags != NULL && b->labels.tags != NULL) {
        order = strcmp(a->labels.tags, b->labels.tags);
    }
    order = order ? order : larger_first(b->labels.pid, a->labels.pid);
    order = order ? order : (int)a->labels.activity - (int)b->labels.activity;
    return order ? order : larger_first(b->labels.thread, a->labels.thread);
}

/* Gives each site the index of its function's or its library's tally. */
static bool assign_sites(const prof_profile *profile, bool by_library, prof_map *tallies,
                         uint32_t *tally_of_site)
{
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const prof_function *function = prof_site_function(profile, i);
        bool is_marker = function->naming == PROF_NAMED_BY_MARKER;
        const char *name = by_library && !is_marker ? function->object_name : function->name;
        const void *key[] = {name, by_library ? NULL : function};

        tally_of_site[i] = prof_map_put(tallies, key, sizeof(key), NULL);
        if (tally_of_site[i] == PROF_NO_INDEX) {
            return false;
        }
        ((code_tally *)prof_map_value(tallies, tally_of_site[i]))->sum = (prof_code_total){
            .name = name,
            .function = prof_profile_site(profile, i)->function,
            .object_name = by_library ? "" : function->object_name,
            .height = UINT32_MAX,
            .naming = by_library && !is_marker ? PROF_NAMED_BY_SYMBOL : function->naming,
        };
    }
    return true;
}

static void tally_stacks(const prof_profile *profile, const prof_view *view, code_tally *tallies,
                         const uint32_t *tally_of_site)
{
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        int64_t weight = prof_view_weigh(view, sample->amount);
        int64_t base_weight = prof_view_weigh(view, sample->base);

        tallies[tally_of_site[sample->sites[0]]].sum.self += weight;
        tallies[tally_of_site[sample->sites[0]]].sum.base_self += base_weight;
        for (uint32_t depth = 0; depth < sample->depth; depth++) {
            code_tally *tally = &tallies[tally_of_site[sample->sites[depth]]];
            if (tally->last_sample != i + 1) {
                tally->last_sample = i + 1;
                tally->sum.height = depth < tally->sum.height ? depth : tally->sum.height;
                tally->sum.total += weight;
                tally->sum.base_total += base_weight;
            }
        }
    }
}

/* Gives each unnamed function its `caller`. */
static bool name_callers(const prof_profile *profile, code_tally *tallies,
                         const uint32_t *tally_of_site)
{
    prof_map weights = PROF_MAP_OF(int64_t);

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        const char *caller = NULL;

        for (uint32_t depth = sample->depth; depth-- > 0;) {
            code_tally *tally = &tallies[tally_of_site[sample->sites[depth]]];
            const void *key[] = {tally, caller};

            if (tally->sum.naming != PROF_NAMED_BY_OFFSET) {
                caller = tally->sum.naming != PROF_NAMED_BY_MARKER ? tally->sum.name : caller;
                continue;
            }
            int64_t *weight =
                caller != NULL ? prof_map_slot(&weights, key, sizeof(key), NULL) : NULL;
            if (weight == NULL) {
                continue;
            }
            *weight += llabs(sample->amount.value) + llabs(sample->base.value);
            tally->sum.has_other_callers |=
                tally->sum.caller != NULL && tally->sum.caller != caller;
            if (*weight >= tally->caller_weight) {
                tally->caller_weight = *weight;
                tally->sum.caller = caller;
            }
        }
    }
    bool failed = weights.failed;
    prof_map_free(&weights);
    return !failed;
}

static bool sum_code(prof_buffer *rows, const prof_profile *profile, const prof_view *view,
                     bool by_library)
{
    prof_map tallies = PROF_MAP_OF(code_tally);
    uint32_t *tally_of_site = prof_alloc(profile->sites.count, sizeof(*tally_of_site));
    bool summed =
        tally_of_site != NULL && assign_sites(profile, by_library, &tallies, tally_of_site);

    if (summed && tallies.count > 0) {
        tally_stacks(profile, view, prof_map_value(&tallies, 0), tally_of_site);
        summed = by_library || name_callers(profile, prof_map_value(&tallies, 0), tally_of_site);
    }
    for (uint32_t i = 0; summed && i < tallies.count; i++) {
        const prof_code_total *sum = &((code_tally *)prof_map_value(&tallies, i))->sum;
        bool needs_self = by_library && sum->naming == PROF_NAMED_BY_MARKER;
        if ((sum->self | sum->base_self) != 0 ||
            (!needs_self && (sum->total | sum->base_total) != 0)) {
            prof_buffer_append(rows, sum, sizeof(*sum));
        }
    }
    prof_free(tally_of_site);
    prof_map_free(&tallies);
    prof_buffer_sort(rows, sizeof(prof_code_total), compare_code);
    return summed && !rows->failed;
}

static prof_label_total *label_row(prof_map *totals, const prof_labels *labels,
                                   const prof_view *view)
{
    prof_labels key = prof_labels_keep(labels, view);
    prof_label_total *row = prof_map_slot(totals, &key, sizeof(key), NULL);

    if (row != NULL) {
        row->labels = key;
    }
    return row;
}

static bool tally_requests(prof_map *totals, const prof_profile *profile, const prof_view *view)
{
    for (uint32_t i = 0; i < profile->requests.count; i++) {
        const prof_requests *requests = prof_map_value(&profile->requests, i);
        prof_label_total *row = label_row(totals, &requests->labels, view);
        if (row == NULL) {
            return false;
        }
        row->requests += requests->count;
        row->base_requests += requests->base_count;
    }
    return true;
}

/* A request has no activity, so each activity's amount is spread over all of them. */
static bool share_requests(prof_map *totals, const prof_profile *profile, const prof_view *view)
{
    prof_map requests = PROF_MAP_OF(prof_label_total);
    bool summed = tally_requests(&requests, profile, view);

    for (uint32_t i = 0; summed && i < totals->count; i++) {
        prof_label_total *row = prof_map_value(totals, i);
        prof_labels labels = row->labels;

        labels.activity = 0;
        const prof_label_total *sum = label_row(&requests, &labels, view);
        if ((summed = sum != NULL)) {
            row->requests = sum->requests;
            row->base_requests = sum->base_requests;
        }
    }
    prof_map_free(&requests);
    return summed;
}

/* Fills a map of prof_label_total, keyed by the labels that the view groups by. */
static bool tally_labels(prof_map *totals, const prof_profile *profile, const prof_view *view)
{
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        prof_label_total *row = label_row(totals, &sample->labels, view);
        if (row == NULL) {
            return false;
        }
        row->samples += sample->amount.count;
        row->total += prof_view_weigh(view, sample->amount);
        row->base_total += prof_view_weigh(view, sample->base);
    }
    if (!prof_view_has_requests(view)) {
        return true;
    }
    return prof_view_groups_by(view, PROF_GROUP_ACTIVITY) ? share_requests(totals, profile, view)
                                                          : tally_requests(totals, profile, view);
}

static bool sum_labels(prof_buffer *rows, const prof_profile *profile, const prof_view *view)
{
    prof_map totals = PROF_MAP_OF(prof_label_total);
    bool summed = tally_labels(&totals, profile, view);

    for (uint32_t i = 0; summed && i < totals.count; i++) {
        const prof_label_total *row = prof_map_value(&totals, i);
        if ((row->total | row->base_total | row->requests | row->base_requests) != 0) {
            prof_buffer_append(rows, row, sizeof(*row));
        }
    }
    prof_map_free(&totals);
    prof_buffer_sort(rows, sizeof(prof_label_total), compare_labels);
    return summed && !rows->failed;
}

static bool sum_activities(prof_summary *summary, const prof_profile *profile,
                           const prof_view *view)
{
    prof_view by = {.groups = {PROF_GROUP_ACTIVITY, PROF_GROUP_SERVER, PROF_GROUP_LOCATION},
                    .group_count = 1,
                    .by_count = view->by_count};

    if (!sum_labels(&summary->activities, profile, &by)) {
        return false;
    }
    by.group_count = 3;
    return sum_labels(&summary->location_activities, profile, &by);
}

static bool sum_workers(prof_summary *summary, const prof_profile *profile, const prof_view *view)
{
    prof_view by_pid = {.groups = {PROF_GROUP_PID}, .group_count = 1, .by_count = view->by_count};
    prof_map totals = PROF_MAP_OF(prof_label_total);

    tally_labels(&totals, profile, &by_pid);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        prof_worker worker = PROF_ITEMS(&profile->workers, prof_worker)[i];
        const prof_label_total *sum =
            label_row(&totals, &(prof_labels){.pid = worker.pid}, &by_pid);
        if (sum == NULL) {
            break;
        }
        if (prof_view_is_partial(view)) {
            worker.kernel_cpu_ns = -1;
        }
        prof_worker_total row = {worker, sum->samples, sum->total, sum->base_total};
        prof_buffer_append(&summary->workers, &row, sizeof(row));
        summary->workers_delivered += worker.delivered;
    }
    bool failed = totals.failed || summary->workers.failed;
    prof_map_free(&totals);
    return !failed;
}

static void sum_samples(prof_summary *summary, prof_profile *profile, const prof_view *view)
{
    const char *lost = prof_profile_text(profile, prof_marker_name(PROF_FRAME_LOST));
    const char *unsampled = prof_profile_text(profile, prof_marker_name(PROF_FRAME_UNSAMPLED));
    int64_t sampled_value = 0;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        const char *leaf = prof_sample_leaf(profile, sample)->name;
        int64_t weight = prof_view_weigh(view, sample->amount);

        summary->samples += sample->amount.count;
        summary->total += weight;
        summary->base_samples += sample->base.count;
        summary->base_total += prof_view_weigh(view, sample->base);
        summary->lost += leaf == lost ? sample->amount.count : 0;
        summary->lost_total += leaf == lost ? weight : 0;
        summary->unsampled_total += leaf == unsampled ? weight : 0;
        sampled_value += leaf == unsampled ? 0 : sample->amount.value;
    }
    if (profile->event == PROF_EVENT_CPU && profile->period > 0) {
        summary->hz_asked = (double)PROF_SECOND / (double)profile->period;
    }
    if (profile->event == PROF_EVENT_CPU && sampled_value > 0) {
        /* Correcting the kernel's tick can make it look like more than was asked. */
        double hz = (double)summary->samples * PROF_SECOND / (double)sampled_value;
        summary->hz_reached =
            summary->hz_asked > 0 && hz > summary->hz_asked ? summary->hz_asked : hz;
    }
}

bool prof_summary_build(prof_summary *summary, prof_profile *profile, const prof_view *view)
{
    prof_view by_location = {
        .groups = {PROF_GROUP_SERVER, PROF_GROUP_LOCATION},
        .group_count = 2,
        .by_count = view->by_count,
    };

    *summary = (prof_summary){0};
    sum_samples(summary, profile, view);
    return sum_code(&summary->functions, profile, view, false) &&
           sum_code(&summary->libraries, profile, view, true) &&
           prof_script_lines_sum(&summary->script_lines, profile, view) &&
           sum_labels(&summary->locations, profile, &by_location) &&
           (profile->event != PROF_EVENT_CPU || sum_activities(summary, profile, view)) &&
           (view->group_count == 0 || sum_labels(&summary->groups, profile, view)) &&
           sum_workers(summary, profile, view) && !prof_profile_failed(profile);
}

const prof_label_total *prof_summary_main_activity(const prof_summary *summary,
                                                   const prof_labels *labels)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&summary->location_activities, prof_label_total); i++) {
        const prof_label_total *row =
            &PROF_ITEMS(&summary->location_activities, prof_label_total)[i];

        if (row->labels.server == labels->server && row->labels.location == labels->location) {
            return row;
        }
    }
    return NULL;
}

void prof_summary_free(prof_summary *summary)
{
    prof_buffer_free(&summary->functions);
    prof_buffer_free(&summary->libraries);
    prof_buffer_free(&summary->locations);
    prof_buffer_free(&summary->groups);
    prof_buffer_free(&summary->activities);
    prof_buffer_free(&summary->location_activities);
    prof_buffer_free(&summary->workers);
    prof_buffer_free(&summary->script_lines);
}
