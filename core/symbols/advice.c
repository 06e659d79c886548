#include "symbols/advice.h"

#include <stdlib.h>

#include "base/clock.h"
#include "host/host.h"
#include "symbols/packages.h"

#define MUCH_UNNAMED 0.10     /* of all frames */
#define WORTH_INSTALLING 0.02 /* likewise, for one object */
#define MAX_LISTED 4
#define PACKAGE_SEARCH_TIME (10 * PROF_MILLISECOND)

/* Names separated by commas, each once. */
typedef struct {
    prof_buffer text;
    prof_map seen;
} name_list;

static void list_add(name_list *list, const char *name)
{
    bool added;

    prof_map_put(&list->seen, name, strlen(name), &added);
    if (added && list->seen.count <= MAX_LISTED + 1) {
        prof_buffer_puts(&list->text, list->seen.count > 1 ? ", " : "");
        prof_buffer_puts(&list->text, list->seen.count > MAX_LISTED ? "and more" : name);
    }
}

/* False if the list ran out of memory. */
static bool list_finish(name_list *list)
{
    bool failed = list->text.failed || list->seen.failed;

    prof_buffer_free(&list->text);
    prof_map_free(&list->seen);
    return !failed;
}

static bool lacks_file(const prof_object_outcome *outcome)
{
    return outcome->report.file_error != 0 && outcome->unnamed_sites > 0 &&
           !outcome->report.has_symtab;
}

static bool note_files(prof_profile *profile, const prof_object_outcome *outcomes, size_t count)
{
    name_list replaced = {0};
    bool told_unreadable = false;

    for (const prof_object_outcome *outcome = outcomes; outcome < outcomes + count; outcome++) {
        if (lacks_file(outcome) && outcome->report.file_error == PROF_FILE_REPLACED) {
            list_add(&replaced, outcome->object->name);
        } else if (lacks_file(outcome) && !told_unreadable) {
            prof_profile_note(profile, "Some functions have no name: a worker cannot read %s (%s).",
                              outcome->object->path, strerror(outcome->report.file_error));
            told_unreadable = true;
        }
    }
    if (replaced.text.length > 0 && prof_root_has_changed()) {
        prof_profile_note(profile,
                          "Outside the workers' chroot, so some functions have no name: %s. Copy "
                          "these files to the same paths inside it; no restart is needed.",
                          replaced.text.data);
    } else if (replaced.text.length > 0) {
        prof_profile_note(profile,
                          "Replaced or removed on disk since the server started, so some functions "
                          "have no name: %s. Restart the server, or put the old build in the "
                          "profiler's symbol path.",
                          replaced.text.data);
    }
    return list_finish(&replaced);
}

static bool add_debug_package(name_list *packages, const prof_object *object, int64_t deadline)
{
    prof_buffer name = {0};
    bool found = prof_find_package(PROF_DPKG_LISTS, object->raw_path, deadline, &name);

    if (found) {
        bool is_libc = strcmp(prof_buffer_text(&name), "libc6") == 0;

        prof_buffer_puts(&name, is_libc ? "-dbg" : "-dbgsym");
        list_add(packages, prof_buffer_text(&name));
    }
    packages->text.failed |= name.failed;
    prof_buffer_free(&name);
    return found;
}

static bool could_be_named(const prof_object_outcome *outcome)
{
    return outcome->report.file_error == 0 && !outcome->report.has_symtab &&
           outcome->object->raw_path[0] == '/';
}

static bool write_package_note(prof_profile *profile, double share, const name_list *packages,
                               const name_list *others)
{
    prof_buffer note = {0};

    prof_buffer_printf(&note, "%d%% of frames have no name.", (int)(100 * share + 0.5));
    if (packages->text.length > 0) {
        prof_buffer_printf(&note, " Install %s%s; no restart is needed.", packages->text.data,
                           strstr(packages->text.data, "-dbgsym") != NULL
                               ? " (from the distribution's debug archive)"
                               : "");
    }
    if (others->text.length > 0) {
        prof_buffer_printf(&note,
                           " For %s, install debug symbols or put an unstripped copy in the "
                           "profiler's symbol path.",
                           others->text.data);
    }
    prof_profile_note(profile, "%s", prof_buffer_text(&note));
    bool failed = note.failed;
    prof_buffer_free(&note);
    return !failed;
}

static bool note_packages(prof_profile *profile, const prof_object_outcome *outcomes, size_t count)
{
    int64_t deadline = prof_now() + PACKAGE_SEARCH_TIME;
    name_list packages = {0};
    name_list others = {0};
    double total = 0;
    double unnamed = 0;
    size_t listed = 0;

    for (size_t i = 0; i < count; i++) {
        total += outcomes[i].weight;
        unnamed += outcomes[i].unnamed_weight;
    }
    if (unnamed <= total * MUCH_UNNAMED) {
        return true;
    }
    for (size_t i = 0; i < count && listed < MAX_LISTED; i++) {
        if (could_be_named(&outcomes[i]) && outcomes[i].unnamed_weight > total * WORTH_INSTALLING) {
            if (!add_debug_package(&packages, outcomes[i].object, deadline)) {
                list_add(&others, outcomes[i].object->name);
            }
            listed++;
        }
    }
    bool written = listed == 0 || write_package_note(profile, unnamed / total, &packages, &others);
    written &= list_finish(&packages);
    return list_finish(&others) && written;
}

static bool note_lines(prof_profile *profile, const prof_object_outcome *outcomes, size_t count)
{
    name_list skipped = {0};

    for (size_t i = 0; i < count; i++) {
        if (outcomes[i].report.lines_over_budget) {
            list_add(&skipped, outcomes[i].object->name);
        }
    }
    if (skipped.text.length > 0) {
        prof_profile_note(profile, PROF_LINES_NOTE ", to save time and memory, for %s.",
                          skipped.text.data);
    }
    return list_finish(&skipped);
}

static int most_unnamed_first(const void *left, const void *right)
{
    const prof_object_outcome *a = left;
    const prof_object_outcome *b = right;

    if (a->unnamed_weight != b->unnamed_weight) {
        return a->unnamed_weight > b->unnamed_weight ? -1 : 1;
    }
    return strcmp(a->object->path, b->object->path);
}

bool prof_advise(prof_profile *profile, prof_object_outcome *outcomes, size_t count)
{
    qsort(outcomes, count, sizeof(*outcomes), most_unnamed_first);
    return note_files(profile, outcomes, count) && note_packages(profile, outcomes, count) &&
           note_lines(profile, outcomes, count);
}
