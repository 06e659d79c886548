/* prof_view_filter: each filter in turn, so that the one that leaves nothing can be named. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "profile/audit.h"
#include "profile/margin.h"
#include "profile/tags.h"

#define MAX_VALUES_LISTED 8

typedef struct {
    const char *name;  /* of the parameter */
    const char *value; /* the profile's text */
    prof_group label;  /* PROF_GROUP_END for a filter on frames or tags */
    const char *tag;   /* the name of the operator's label, which `value` follows; or NULL */
    int32_t pid;
    bool drops_matches;
    bool *site_matches;
} filter;

/* `weight` adds magnitudes, so that negative amounts cannot hide positive ones. */
typedef struct {
    size_t samples;
    int64_t weight;
    int64_t lost;
} tally;

static bool keeps_labels(const filter *rule, const prof_labels *labels)
{
    if (rule->tag != NULL) {
        return prof_tags_match(labels->tags, rule->tag, rule->value + strlen(rule->tag) + 1);
    }
    switch (rule->label) {
    case PROF_GROUP_SERVER:
        return labels->server == rule->value;
    case PROF_GROUP_LOCATION:
        return labels->location == rule->value;
    case PROF_GROUP_PID:
        return labels->pid == rule->pid;
    default:
        return true;
    }
}

static bool keeps_sample(const filter *rule, const prof_sample *sample)
{
    if (rule->site_matches == NULL) {
        return keeps_labels(rule, &sample->labels);
    }
    for (uint32_t i = 0; i < sample->depth; i++) {
        if (rule->site_matches[sample->sites[i]]) {
            return !rule->drops_matches;
        }
    }
    return rule->drops_matches;
}

static bool *match_sites(const prof_profile *profile, const char *text)
{
    bool *matches = prof_alloc(profile->sites.count, sizeof(*matches));

    for (uint32_t i = 0; matches != NULL && i < profile->sites.count; i++) {
        uint32_t function = prof_profile_site(profile, i)->function;
        matches[i] = strstr(prof_profile_function(profile, function)->name, text) != NULL;
    }
    return matches;
}

static bool filter_requests(prof_profile *profile, const filter *rule)
{
    prof_map all = profile->requests;

    profile->requests = PROF_MAP_OF(prof_requests);
    for (uint32_t i = 0; i < all.count; i++) {
        const prof_requests *requests = prof_map_value(&all, i);
        prof_requests *kept = keeps_labels(rule, &requests->labels)
                                  ? prof_profile_add_requests(profile, &requests->labels)
                                  : NULL;
        if (kept != NULL) {
            *kept = *requests;
        }
    }
    profile->requests.failed |= all.failed;
    prof_map_free(&all);
    return !profile->requests.failed;
}

/* `rows` are of `size` bytes, and begin with their labels. */
static void filter_rows(prof_buffer *rows, size_t size, const filter *rule)
{
    size_t kept = 0;

    for (size_t at = 0; at < rows->length; at += size) {
        if (keeps_labels(rule, (const prof_labels *)(rows->data + at))) {
            memmove(rows->data + kept, rows->data + at, size);
            kept += size;
        }
    }
    prof_buffer_truncate(rows, kept);
}

static void keep_worker(prof_profile *profile, int32_t pid)
{
    prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    size_t kept = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        if (workers[i].pid == pid) {
            workers[kept++] = workers[i];
        }
    }
    prof_buffer_truncate(&profile->workers, kept * sizeof(*workers));
}

static bool note_unmatched_label(prof_profile *profile, const filter *rule)
{
    prof_map values = {0};
    prof_buffer list = {0};

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_labels *labels = &prof_profile_sample(profile, i)->labels;
        const char *value = rule->tag != NULL ? prof_tags_value(profile, labels->tags, rule->tag)
                                              : prof_label_text(profile, labels, rule->label);
        bool added;
        prof_map_put(&values, &value, sizeof(value), &added);
        if (added && values.count <= MAX_VALUES_LISTED) {
            prof_buffer_printf(&list, "%s\"%s\"", values.count > 1 ? ", " : "", value);
        }
    }
    if (values.count > MAX_VALUES_LISTED) {
        prof_buffer_printf(&list, " and %u more", values.count - MAX_VALUES_LISTED);
    }
    prof_profile_note(profile, "%s=%s matched nothing. It must be exact; there are samples for %s.",
                      rule->name, rule->value, prof_buffer_text(&list));
    bool failed = values.failed || list.failed;
    prof_map_free(&values);
    prof_buffer_free(&list);
    return !failed;
}

/* True if the label was typed correctly, for it is a worker's or has had requests. */
static bool is_known_label(const prof_profile *profile, const filter *rule)
{
    for (uint32_t i = 0; i < profile->requests.count; i++) {
        const prof_requests *requests = prof_map_value(&profile->requests, i);
        if (keeps_labels(rule, &requests->labels)) {
            return true;
        }
    }
    return rule->label == PROF_GROUP_PID && profile->workers.length > 0;
}

/* Counts the requests that `rule` keeps, or all if it is NULL. */
static int64_t count_requests(const prof_profile *profile, const filter *rule)
{
    int64_t count = 0;

    for (uint32_t i = 0; i < profile->requests.count; i++) {
        const prof_requests *requests = prof_map_value(&profile->requests, i);
        count += rule == NULL || keeps_labels(rule, &requests->labels) ? requests->count : 0;
    }
    return count;
}

/* `earlier` lists the filters applied before this one. */
static bool note_unmatched(prof_profile *profile, const filter *rule, const prof_buffer *earlier)
{
    bool noted = true;

    if (rule->label != PROF_GROUP_END && is_known_label(profile, rule)) {
        prof_explain_empty(profile, prof_profile_printf(profile, "%s=%s", rule->name, rule->value),
                           count_requests(profile, rule));
    } else if (rule->label != PROF_GROUP_END || rule->tag != NULL) {
        noted = note_unmatched_label(profile, rule);
    } else if (rule->drops_matches) {
        prof_profile_note(profile, "ignore=%s left nothing: every stack has such a frame.",
                          rule->value);
    } else {
        prof_profile_note(profile,
                          "focus=%s matched nothing: no function's name contains that text. "
                          "Case matters.",
                          rule->value);
    }
    if (earlier->length > 0) {
        prof_profile_note(profile, "Only the samples kept by %s were searched.", earlier->data);
    }
    return noted;
}

static bool apply(prof_profile *profile, const filter *rule, prof_buffer *applied)
{
    size_t count = prof_profile_sample_count(profile);
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        if (keeps_sample(rule, sample)) {
            *prof_profile_sample(profile, kept++) = *sample;
        }
    }
    if (kept == 0 && count > 0 && !note_unmatched(profile, rule, applied)) {
        return false;
    }
    prof_buffer_truncate(&profile->samples, kept * sizeof(prof_sample));
    prof_buffer_printf(applied, "%s%s=%s", applied->length > 0 ? ", " : "", rule->name,
                       rule->value);
    return !applied->failed;
}

static bool filter_label(prof_profile *profile, const prof_labels *wanted, prof_group label,
                         prof_buffer *applied)
{
    filter rule = {
        .name = prof_group_names[label],
        .value = prof_profile_text(profile, prof_label_text(profile, wanted, label)),
        .label = label,
        .pid = wanted->pid,
    };
    filter_rows(&profile->latency.durations, sizeof(prof_durations), &rule);
    filter_rows(&profile->latency.slowest, sizeof(prof_slow_request), &rule);
    return apply(profile, &rule, applied) && filter_requests(profile, &rule);
}

static bool filter_tags(prof_profile *profile, const prof_view *view, prof_buffer *applied)
{
    bool filtered = true;

    for (size_t i = 0; filtered && i < view->tag_filter_count; i++) {
        const char *typed = view->tag_filters[i];
        int length = (int)strcspn(typed, ":");
        filter rule = {.name = "label", .label = PROF_GROUP_END};

        rule.tag = prof_profile_printf(profile, "%.*s", length, typed);
        rule.value = prof_profile_printf(profile, "%s:%s", rule.tag,
                                         prof_tags_shown(profile, typed + length + 1));
        prof_tags_note_gaps(profile, view, rule.tag);
        filtered = !prof_profile_failed(profile) && apply(profile, &rule, applied);
        if (filtered) {
            filter_rows(&profile->latency.slowest, sizeof(prof_slow_request), &rule);
        }
    }
    if (view->tag_filter_count > 0 && profile->event == PROF_EVENT_LATENCY) {
        prof_profile_note(profile, "Requests and percentiles are not counted by your own labels: "
                                   "they are those of whole locations.");
    }
    return filtered;
}

static bool filter_frames(prof_profile *profile, const char *text, bool drops_matches,
                          prof_buffer *applied)
{
    filter rule = {
        .name = drops_matches ? "ignore" : "focus",
        .value = prof_profile_text(profile, text),
        .label = PROF_GROUP_END,
        .drops_matches = drops_matches,
    };
    rule.site_matches = match_sites(profile, rule.value);
    bool filtered = rule.site_matches != NULL && apply(profile, &rule, applied);
    prof_free(rule.site_matches);
    return filtered;
}

static tally count_samples(prof_profile *profile, const prof_view *view)
{
    const char *lost = prof_profile_text(profile, prof_marker_name(PROF_FRAME_LOST));
    tally sum = {0};

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        sum.samples += (sample->amount.count | sample->amount.value | sample->base.count |
                        sample->base.value | sample->allocated.value) != 0;
        sum.weight += llabs(prof_view_weigh(view, sample->amount));
        sum.lost += prof_sample_leaf(profile, sample)->name == lost ? sample->amount.count : 0;
    }
    return sum;
}

static void note_remainder(prof_profile *profile, const prof_view *view, const char *applied,
                           tally before, tally after)
{
    bool by_frames = view->focus != NULL || view->ignore != NULL || view->tag_filter_count > 0;

    if (after.samples > 0) {
        double share = before.weight > 0 ? (double)after.weight / (double)before.weight : 0;
        prof_profile_note(profile, "Filtered by %s: %.1f%% of the capture is shown.%s", applied,
                          100 * share,
                          by_frames ? " Amounts per request count only these stacks, but all "
                                      "requests."
                                    : "");
    }
    if (before.lost > after.lost) {
        prof_profile_note(profile, "The filter also hides %" PRId64 " lost samples.",
                          before.lost - after.lost);
    }
}

static bool may_have_unreadable(const prof_profile *profile)
{
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        if (strcmp(prof_profile_function(profile, i)->name,
                   prof_marker_name(PROF_FRAME_SCRIPT_UNREADABLE)) == 0) {
            return true;
        }
    }
    return false;
}

/* A few in a thousand are normal: the signal came while the runtime was building a frame. */
static void note_unreadable(prof_profile *profile, const prof_view *view)
{
    filter rule = {.site_matches =
                       match_sites(profile, prof_marker_name(PROF_FRAME_SCRIPT_UNREADABLE))};
    int64_t unreadable = 0;
    int64_t total = 0;

    profile->scratch.failed |= rule.site_matches == NULL;
    for (size_t i = 0; rule.site_matches != NULL && i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);

        total += prof_view_weigh(view, sample->amount);
        unreadable += keeps_sample(&rule, sample) ? prof_view_weigh(view, sample->amount) : 0;
    }
    if (unreadable > total / 200) {
        prof_profile_note(profile,
                          "In %.1f%% of this, some script frames failed a check and are left out: "
                          "see %s.",
                          100 * (double)unreadable / (double)total,
                          prof_marker_name(PROF_FRAME_SCRIPT_UNREADABLE));
    }
    prof_free(rule.site_matches);
}

/* Without this, split requests would show twice: under their worker and under their label. */
static void forget_workers_of_lost_requests(prof_profile *profile)
{
    const char *lost = prof_profile_text(profile, prof_marker_name(PROF_FRAME_LOST));
    prof_requests *sum =
        prof_profile_add_requests(profile, &(prof_labels){.server = lost, .location = lost});

    for (uint32_t i = 0; sum != NULL && i < profile->requests.count; i++) {
        prof_requests *each = prof_map_value(&profile->requests, i);
        if (each != sum && each->labels.server == lost && each->labels.location == lost) {
            sum->count += each->count;
            sum->base_count += each->base_count;
            each->count = each->base_count = 0;
        }
    }
}

static void explain_split_requests(prof_profile *profile, const prof_view *view)
{
    bool by_label = view->server != NULL || view->location != NULL ||
                    prof_view_groups_by(view, PROF_GROUP_SERVER) ||
                    prof_view_groups_by(view, PROF_GROUP_LOCATION);

    if (!profile->has_split_requests ||
        (view->pid == 0 && !(by_label && prof_view_groups_by(view, PROF_GROUP_PID)))) {
        return;
    }
    if (view->pid == 0) {
        forget_workers_of_lost_requests(profile);
    }
    prof_profile_note(profile,
                      "To save memory, some requests were counted by worker and by location, but "
                      "not by both: here they are under %s, and amounts per request are too high.",
                      view->pid != 0 ? "the location [lost]" : "the pid " PROF_NO_LABEL);
}

bool prof_view_filter(prof_profile *profile, const prof_view *view)
{
    prof_labels wanted = {.server = view->server, .location = view->location, .pid = view->pid};
    prof_buffer applied = {0};
    tally before = count_samples(profile, view);

    if (before.samples == 0) {
        prof_buffer_truncate(&profile->samples, 0);
        prof_explain_empty(profile, NULL, count_requests(profile, NULL));
    }
    prof_measure_noise(profile, view);
    explain_split_requests(profile, view);
    prof_tags_list_names(profile);
    if (view->pid != 0) {
        keep_worker(profile, view->pid);
    }
    bool filtered =
        prof_assign_activities(profile) &&
        (view->server == NULL || filter_label(profile, &wanted, PROF_GROUP_SERVER, &applied)) &&
        (view->location == NULL || filter_label(profile, &wanted, PROF_GROUP_LOCATION, &applied)) &&
        (view->pid == 0 || filter_label(profile, &wanted, PROF_GROUP_PID, &applied)) &&
        filter_tags(profile, view, &applied) &&
        (view->focus == NULL || filter_frames(profile, view->focus, false, &applied)) &&
        (view->ignore == NULL || filter_frames(profile, view->ignore, true, &applied));

    if (filtered && applied.length > 0) {
        note_remainder(profile, view, applied.data, before, count_samples(profile, view));
    }
    prof_buffer_free(&applied);
    prof_tags_apply_view(profile, view);
    if (filtered && may_have_unreadable(profile)) {
        note_unreadable(profile, view);
    }
    return filtered && prof_view_keep_frames(profile, view->frames) &&
           !prof_profile_failed(profile);
}
