/*
 * A sample's tags in the model: one of the profile's texts, with a line "name=value" for each, or
 * NULL if it has none. A value is printable, so it holds no line break.
 */
#ifndef PROF_PROFILE_TAGS_H
#define PROF_PROFILE_TAGS_H

#include "profile/view.h"

#define PROF_UNREAD_TAG "[unread]"
#define PROF_FOLDED_TAG "[other]"

typedef struct {
    const char *name; /* both are the profile's texts */
    const char *value;
} prof_tag_pair;

/* Returns the model's form of the `recorded` tags. */
const char *prof_tags_import(prof_profile *profile, const prof_tags *recorded);

/* Returns `tags` and one more, whose `name` and `value` are printable. `name` holds no '='. */
const char *prof_tags_add(prof_profile *profile, const char *tags, const char *name,
                          const char *value);

/* Tells whether a recording could have given `tags` this one more, which was read from a file. */
bool prof_tags_can_add(const char *tags, const char *name, const char *value);

/* Reads the first tag of `*rest` into `pair`, and moves `*rest` on. False if there is none. */
bool prof_tags_next(prof_profile *profile, const char **rest, prof_tag_pair *pair);

/* Returns the value of the tag `name`, or PROF_NO_LABEL. */
const char *prof_tags_value(prof_profile *profile, const char *tags, const char *name);

/* Tells whether the tag `name` has `value`, which is PROF_NO_LABEL for one that is missing. */
bool prof_tags_match(const char *tags, const char *name, const char *value);

/* Tells whether `tags` has any value that a request gave. */
bool prof_tags_have_value(const char *tags);

/* Returns how a value that a user has `typed`, either as it is shown or in full, is shown. */
const char *prof_tags_shown(prof_profile *profile, const char *typed);

/* Says how much of the profile has no value for the label `name`, and why. */
void prof_tags_note_gaps(prof_profile *profile, const prof_view *view, const char *name);

/* Lists the profile's `label_names`. */
void prof_tags_list_names(prof_profile *profile);

/*
 * Leaves each sample the tags that `view` groups by, in that order. If there are none it leaves
 * all, unless the view `hides_tags`.
 */
void prof_tags_apply_view(prof_profile *profile, const prof_view *view);

#endif
