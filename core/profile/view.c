#include "profile/view.h"

#include "profile/tags.h"

const char *const prof_group_names[PROF_GROUP_END] = {"server", "location", "pid", "thread",
                                                      "activity"};

const char *prof_label_text(prof_profile *profile, const prof_labels *labels, prof_group group)
{
    if (group >= PROF_GROUP_TAG) {
        const char *rest = labels->tags;
        prof_tag_pair pair = {.value = ""};

        for (prof_group each = PROF_GROUP_TAG; each <= group; each++) {
            prof_tags_next(profile, &rest, &pair);
        }
        return pair.value;
    }
    if (group == PROF_GROUP_SERVER || group == PROF_GROUP_LOCATION) {
        return group == PROF_GROUP_SERVER ? labels->server : labels->location;
    }
    if (group == PROF_GROUP_ACTIVITY) {
        return prof_profile_text(profile, prof_activity_names[labels->activity]);
    }
    int32_t number = group == PROF_GROUP_PID ? labels->pid : labels->thread;
    return number != 0 ? prof_profile_printf(profile, "%d", number)
                       : prof_profile_text(profile, PROF_NO_LABEL);
}

bool prof_view_groups_by(const prof_view *view, prof_group group)
{
    for (size_t i = 0; i < view->group_count; i++) {
        if (view->groups[i] == group) {
            return true;
        }
    }
    return false;
}

prof_labels prof_labels_keep(const prof_labels *labels, const prof_view *view)
{
    static const char blank[] = "";

    return (prof_labels){
        .server = prof_view_groups_by(view, PROF_GROUP_SERVER) ? labels->server : blank,
        .location = prof_view_groups_by(view, PROF_GROUP_LOCATION) ? labels->location : blank,
        .pid = prof_view_groups_by(view, PROF_GROUP_PID) ? labels->pid : 0,
        .thread = prof_view_groups_by(view, PROF_GROUP_THREAD) ? labels->thread : 0,
        .activity = prof_view_groups_by(view, PROF_GROUP_ACTIVITY) ? labels->activity : 0,
        .tags = view->tag_group_count > 0 || view->keeps_tags ? labels->tags : NULL,
    };
}
