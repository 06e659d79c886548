/* The view parameters: which samples to show, and how to arrange and weigh them. */
#ifndef PROF_PROFILE_VIEW_H
#define PROF_PROFILE_VIEW_H

#include "profile/activity.h"
#include "profiler.h"

typedef enum {
    PROF_GROUP_SERVER,
    PROF_GROUP_LOCATION,
    PROF_GROUP_PID,
    PROF_GROUP_THREAD,
    PROF_GROUP_ACTIVITY,
    PROF_GROUP_END,

    PROF_GROUP_TAG = PROF_GROUP_END, /* a view's first `tag_groups`; the others follow */
    PROF_MAX_GROUPS = PROF_GROUP_TAG + PROF_MAX_LABELS,
} prof_group;

typedef enum {
    PROF_FRAMES_ALL,
    PROF_FRAMES_SCRIPT,
    PROF_FRAMES_NATIVE,
    PROF_FRAMES_END,
} prof_frames_shown;

/* Zeroed, it shows everything. The strings are as the user typed them, or NULL. */
typedef struct {
    prof_group groups[PROF_MAX_GROUPS]; /* outermost first, no repeats */
    size_t group_count;
    char tag_groups[PROF_MAX_LABELS][PROF_MAX_LABEL_NAME + 1];
    size_t tag_group_count;
    const char *tag_filters[PROF_MAX_LABELS]; /* "name:value" */
    size_t tag_filter_count;
    bool hides_tags; /* all but its groups */
    bool keeps_tags; /* for prof_labels_keep, even if it has no such group */
    const char *server;
    const char *location;
    int32_t pid;
    const char *focus;
    const char *ignore;
    prof_frames_shown frames;
    bool by_count;
    bool reverse;
    const char *permalink; /* for a page that a browser shows: see http/permalink.h */

    /* If not NULL, a renderer may move its output here as it goes: see render/packed.h. */
    struct prof_packed *packed;
} prof_view;

extern const char *const prof_group_names[PROF_GROUP_END];
extern const char *const prof_frames_names[PROF_FRAMES_END];

/*
 * Drops the samples and request counts that the filters exclude, from a profile that has been
 * symbolized. If nothing is left, a note says what was empty, or what matched nothing.
 */
bool prof_view_filter(prof_profile *profile, const prof_view *view);

/* Returns the view that keeps `function`. PROF_FRAMES_ALL is for markers that both keep. */
prof_frames_shown prof_frames_kind_of(const prof_function *function);

/* Takes the frames that are not `shown` out of every stack. prof_view_filter does this last. */
bool prof_view_keep_frames(prof_profile *profile, prof_frames_shown shown);

/* Returns the value of `group` in `labels`. An unknown pid or thread is PROF_NO_LABEL. */
const char *prof_label_text(prof_profile *profile, const prof_labels *labels, prof_group group);

/* Returns `labels` with only those that `view` groups by; the rest are "" or 0. */
prof_labels prof_labels_keep(const prof_labels *labels, const prof_view *view);

bool prof_view_groups_by(const prof_view *view, prof_group group);

static inline const char *prof_group_name(const prof_view *view, prof_group group)
{
    return group < PROF_GROUP_TAG ? prof_group_names[group]
                                  : view->tag_groups[group - PROF_GROUP_TAG];
}

/* Tells whether requests are counted by every label that `view` groups by. */
static inline bool prof_view_has_requests(const prof_view *view)
{
    return view->tag_group_count == 0 && !prof_view_groups_by(view, PROF_GROUP_THREAD);
}

/* Tells whether `view` may drop some of a worker's samples, which the kernel's count includes. */
static inline bool prof_view_is_partial(const prof_view *view)
{
    return view->server != NULL || view->location != NULL || view->focus != NULL ||
           view->ignore != NULL || view->tag_filter_count > 0;
}

static inline const prof_function *prof_sample_leaf(const prof_profile *profile,
                                                    const prof_sample *sample)
{
    return prof_sample_function(profile, sample, 0);
}

static inline int64_t prof_view_weigh(const prof_view *view, prof_amount amount)
{
    return view->by_count ? amount.count : amount.value;
}

static inline prof_unit prof_view_unit(const prof_view *view, const prof_profile *profile)
{
    return view->by_count ? PROF_UNIT_COUNT : prof_events[profile->event].unit;
}

#endif
