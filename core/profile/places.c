#include "profile/places.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "host/host.h"

static int compare_places(const void *left, const void *right)
{
    const prof_place *a = left;
    const prof_place *b = right;
    int order = strcmp(a->location, b->location);

    order = order ? order : strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static const char *next_string(prof_profile *profile, const char **at)
{
    const char *text = prof_profile_text(profile, *at);

    *at += strlen(*at) + 1;
    return text;
}

bool prof_places_load(prof_buffer *places, prof_profile *profile)
{
    prof_buffer strings = {0};

    prof_host_read_places(&strings);
    const char *at = prof_buffer_text(&strings);
    for (const char *end = at + strings.length; !strings.failed && at < end;) {
        prof_place place;

        place.location = next_string(profile, &at);
        place.server = next_string(profile, &at);
        place.file = next_string(profile, &at);
        place.line = (uint32_t)strtoul(next_string(profile, &at), NULL, 10);
        prof_buffer_append(places, &place, sizeof(place));
    }
    places->failed |= strings.failed;
    prof_buffer_free(&strings);
    prof_buffer_sort(places, sizeof(prof_place), compare_places);
    return !places->failed;
}

/* Returns the index of the first place whose location is not before `location`. */
static size_t find_first(const prof_buffer *places, const char *location)
{
    size_t low = 0;

    for (size_t high = PROF_ITEM_COUNT(places, prof_place); low < high;) {
        size_t middle = (low + high) / 2;

        if (strcmp(PROF_ITEMS(places, prof_place)[middle].location, location) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

const prof_place *prof_places_next(const prof_buffer *places, const prof_labels *labels,
                                   const prof_place *previous)
{
    const prof_place *all = PROF_ITEMS(places, prof_place);
    size_t i =
        previous != NULL ? (size_t)(previous - all) + 1 : find_first(places, labels->location);

    for (; i < PROF_ITEM_COUNT(places, prof_place) && all[i].location == labels->location; i++) {
        /* A file may be included in both blocks. */
        bool is_repeat =
            previous != NULL && previous->file == all[i].file && previous->line == all[i].line;

        if (!is_repeat && (all[i].server[0] == '\0' || all[i].server == labels->server)) {
            return &all[i];
        }
    }
    return NULL;
}

const char *prof_places_text(const prof_buffer *places, prof_profile *profile,
                             const prof_labels *labels)
{
    const char *file = NULL;
    prof_buffer text = {0};

    for (const prof_place *at = NULL; (at = prof_places_next(places, labels, at)) != NULL;) {
        if (at->file == file) {
            prof_buffer_printf(&text, ",%u", at->line);
        } else {
            prof_buffer_printf(&text, "%s%s:%u", file != NULL ? ", " : "",
                               prof_text_file_name(at->file), at->line);
        }
        file = at->file;
    }
    const char *spelled = prof_profile_text(profile, prof_buffer_text(&text));
    profile->scratch.failed |= text.failed;
    prof_buffer_free(&text);
    return spelled;
}
