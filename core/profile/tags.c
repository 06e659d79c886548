#include "profile/tags.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

#define CUT "...[cut]"
#define LONGEST_SHOWN (PROF_MAX_TAG_TEXT * strlen("\\xNN") + strlen(CUT))

static const char *text_of(prof_profile *profile, prof_buffer *text)
{
    const char *own = prof_profile_intern(profile, prof_buffer_text(text), text->length);

    profile->scratch.failed |= text->failed;
    prof_buffer_free(text);
    return own;
}

static const char *value_of(prof_profile *profile, const char *bytes, size_t length, bool is_cut)
{
    prof_buffer text = {0};

    /* A client must not pass for "[other]" or "[none]". An IPv6 address has a colon. */
    if (length > 0 && bytes[0] == '[' && memchr(bytes, ':', length) == NULL) {
        prof_buffer_puts(&text, "\\x5b");
        bytes++;
        length--;
    }
    prof_text_clean(&text, bytes, length);
    prof_buffer_puts(&text, is_cut ? CUT : text.length == 0 ? PROF_NO_LABEL : "");
    return text_of(profile, &text);
}

const char *prof_tags_import(prof_profile *profile, const prof_tags *recorded)
{
    const char *tags = NULL;

    for (const prof_tag *tag = recorded->items; tag < recorded->items + recorded->count; tag++) {
        const char *value =
            tag->state == PROF_TAG_UNREAD ? PROF_UNREAD_TAG
            : tag->state == PROF_TAG_FOLDED
                ? PROF_FOLDED_TAG
                : value_of(profile, tag->text, tag->length, tag->state == PROF_TAG_CUT);

        tags = prof_tags_add(profile, tags, prof_profile_text(profile, tag->name), value);
    }
    return tags;
}

const char *prof_tags_add(prof_profile *profile, const char *tags, const char *name,
                          const char *value)
{
    prof_buffer text = {0};

    prof_buffer_printf(&text, "%s%s=%s\n", tags != NULL ? tags : "", name, value);
    return text_of(profile, &text);
}

bool prof_tags_next(prof_profile *profile, const char **rest, prof_tag_pair *pair)
{
    const char *equals = *rest != NULL ? strchr(*rest, '=') : NULL;
    const char *end = equals != NULL ? strchr(equals, '\n') : NULL;

    if (end == NULL) {
        return false;
    }
    pair->name = prof_profile_intern(profile, *rest, (size_t)(equals - *rest));
    pair->value = prof_profile_intern(profile, equals + 1, (size_t)(end - equals - 1));
    *rest = end + 1;
    return true;
}

/* Returns the value of `name`, which ends in a line break. */
static const char *find(const char *tags, const char *name)
{
    size_t length = strlen(name);

    for (const char *end; tags != NULL && (end = strchr(tags, '\n')) != NULL; tags = end + 1) {
        if (strncmp(tags, name, length) == 0 && tags[length] == '=') {
            return tags + length + 1;
        }
    }
    return PROF_NO_LABEL "\n";
}

static bool is(const char *found, const char *value)
{
    return strncmp(found, value, strlen(value)) == 0 && found[strlen(value)] == '\n';
}

bool prof_tags_can_add(const char *tags, const char *name, const char *value)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    size_t count = 0;

    for (const char *line = tags; line != NULL && (line = strchr(line, '\n')) != NULL; line++) {
        count++;
    }
    return count < PROF_MAX_LABELS && length > 0 && length <= PROF_MAX_LABEL_NAME &&
           name[length] == '\0' && prof_tags_match(tags, name, PROF_NO_LABEL) &&
           strnlen(value, LONGEST_SHOWN + 1) <= LONGEST_SHOWN;
}

const char *prof_tags_value(prof_profile *profile, const char *tags, const char *name)
{
    const char *found = find(tags, name);

    return prof_profile_intern(profile, found, strcspn(found, "\n"));
}

bool prof_tags_match(const char *tags, const char *name, const char *value)
{
    return is(find(tags, name), value);
}

bool prof_tags_have_value(const char *tags)
{
    for (const char *end; tags != NULL && (end = strchr(tags, '\n')) != NULL; tags = end + 1) {
        const char *value = strchr(tags, '=') + 1;

        if (!is(value, PROF_NO_LABEL) && !is(value, PROF_UNREAD_TAG) &&
            !is(value, PROF_FOLDED_TAG)) {
            return true;
        }
    }
    return false;
}

const char *prof_tags_shown(prof_profile *profile, const char *typed)
{
    bool is_in_full = strlen(typed) > PROF_MAX_TAG_TEXT && strstr(typed, CUT) == NULL &&
                      strstr(typed, "\\x") == NULL;

    return is_in_full ? value_of(profile, typed, PROF_MAX_TAG_TEXT, true)
                      : prof_profile_text(profile, typed);
}

static const char *amount_text(prof_profile *profile, prof_unit unit, int64_t amount)
{
    return unit == PROF_UNIT_NANOSECONDS
               ? prof_profile_printf(profile, "%.3f s", (double)amount / PROF_SECOND)
               : prof_profile_printf(profile, "%" PRId64 "%s", amount,
                                     unit == PROF_UNIT_BYTES ? " bytes" : "");
}

void prof_tags_note_gaps(prof_profile *profile, const prof_view *view, const char *name)
{
    static const struct {
        const char *value;
        double least_share;
        const char *meaning;
    } gaps[] = {
        {PROF_FOLDED_TAG, 0,
         "values too rare to be given room. It may hold a part of any other value"},
        {PROF_UNREAD_TAG, 0.01,
         "requests that had not ended, or a script's variable that the server did not use"},
        {PROF_NO_LABEL, 0.1, "an empty value, or work outside any request"},
    };

    for (size_t gap = 0; gap < sizeof(gaps) / sizeof(*gaps); gap++) {
        int64_t amount = 0;
        int64_t total = 0;

        for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
            const prof_sample *sample = prof_profile_sample(profile, i);
            int64_t weight = prof_view_weigh(view, sample->amount);

            total += weight;
            amount += prof_tags_match(sample->labels.tags, name, gaps[gap].value) ? weight : 0;
        }
        if (total > 0 && (double)amount > gaps[gap].least_share * (double)total) {
            prof_profile_note(profile, "%s=%s is %.1f%% (%s): %s.", name, gaps[gap].value,
                              100 * (double)amount / (double)total,
                              amount_text(profile, prof_view_unit(view, profile), amount),
                              gaps[gap].meaning);
        }
    }
}

static void list_names(prof_profile *profile, const char *tags)
{
    for (const char *end; tags != NULL && (end = strchr(tags, '\n')) != NULL; tags = end + 1) {
        prof_map_put(&profile->label_names, tags, strcspn(tags, "="), NULL);
    }
}

void prof_tags_list_names(prof_profile *profile)
{
    const prof_buffer *slowest = &profile->latency.slowest;

    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        list_names(profile, prof_profile_sample(profile, i)->labels.tags);
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(slowest, prof_slow_request); i++) {
        list_names(profile, PROF_ITEMS(slowest, prof_slow_request)[i].labels.tags);
    }
}

void prof_tags_apply_view(prof_profile *profile, const prof_view *view)
{
    prof_map known = PROF_MAP_OF(const char *);

    if (view->tag_group_count == 0 && !view->hides_tags) {
        return;
    }
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const char **tags = &prof_profile_sample(profile, i)->labels.tags;
        bool is_new = false;
        const char **kept = prof_map_slot(&known, tags, sizeof(*tags), &is_new);

        for (size_t k = 0; kept != NULL && is_new && k < view->tag_group_count; k++) {
            const char *name = view->tag_groups[k];
            *kept = prof_tags_add(profile, *kept, name, prof_tags_value(profile, *tags, name));
        }
        *tags = kept != NULL ? *kept : NULL;
    }
    profile->scratch.failed |= known.failed;
    prof_map_free(&known);
    for (size_t k = 0; k < view->tag_group_count; k++) {
        prof_tags_note_gaps(profile, view, view->tag_groups[k]);
    }
}
