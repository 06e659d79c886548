#include "directory/recent.h"

#include <stdlib.h>

#include "capture/captures.h"
#include "profile/combine.h"
#include "profile/load.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static bool is_step(const prof_file *file)
{
    return file->kind == PROF_FILE_RECENT && file->writer == 0;
}

/* A step comes after any that covers it: a merged one, or a later save of the same segment. */
static int widest_first(const void *left, const void *right)
{
    const prof_file *a = left;
    const prof_file *b = right;
    int order = COMPARE(a->series, b->series);

    order = order != 0 ? order : COMPARE(a->id, b->id);
    order = order != 0 ? order : COMPARE(b->last_id, a->last_id);
    order = order != 0 ? order : COMPARE(b->span_ns, a->span_ns);
    return order != 0 ? order : COMPARE(b->cpu_ns, a->cpu_ns);
}

void prof_steps_set_covered_aside(prof_buffer *files, prof_buffer *covered)
{
    prof_file *all = PROF_ITEMS(files, prof_file);
    size_t count = PROF_ITEM_COUNT(files, prof_file);
    prof_file widest = {0};
    size_t first = 0;
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        first += all[i].kind < PROF_FILE_RECENT;
        kept += all[i].kind == PROF_FILE_RECENT;
    }
    if (kept > 0) {
        qsort(all + first, kept, sizeof(*all), widest_first);
    }
    kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_step(&all[i]) && all[i].series == widest.series && all[i].id <= widest.last_id) {
            prof_buffer_append(covered, &all[i], sizeof(*all));
            continue;
        }
        widest = is_step(&all[i]) ? all[i] : widest;
        all[kept++] = all[i];
    }
    prof_buffer_truncate(files, kept * sizeof(*all));
}

bool prof_steps_list_saved(prof_buffer *files, prof_error *error)
{
    prof_buffer covered = {0};
    bool succeeded = prof_files_list(files, error);
    prof_file *all = PROF_ITEMS(files, prof_file);
    size_t kept = 0;

    prof_steps_set_covered_aside(files, &covered);
    prof_buffer_free(&covered);
    for (size_t i = 0; succeeded && i < PROF_ITEM_COUNT(files, prof_file); i++) {
        if (is_step(&all[i])) {
            all[kept++] = all[i];
        }
    }
    prof_buffer_truncate(files, kept * sizeof(*all));
    return succeeded;
}

/* Tells whether `file` has the segment of `handle`. */
static bool holds(const prof_file *file, prof_handle handle)
{
    return file->series == prof_region.header->first_id && file->id <= prof_handle_id(handle) &&
           prof_handle_id(handle) <= file->last_id;
}

/*
 * Returns false if `file` holds a single segment that is still in `segments`. If it is a merged
 * file, clears the handles of the segments that it covers.
 */
static bool settle_with_segments(const prof_file *file, prof_buffer *segments)
{
    prof_recent_segment *all = PROF_ITEMS(segments, prof_recent_segment);

    for (size_t i = 0; i < PROF_ITEM_COUNT(segments, prof_recent_segment); i++) {
        if (holds(file, all[i].handle) && file->id == file->last_id) {
            return false;
        }
        all[i].handle = holds(file, all[i].handle) ? 0 : all[i].handle;
    }
    return true;
}

static int oldest_first(const void *left, const void *right)
{
    const prof_recent_segment *a = &((const prof_recent_step *)left)->segment;
    const prof_recent_segment *b = &((const prof_recent_step *)right)->segment;
    int order = COMPARE(a->from_unix_ns, b->from_unix_ns);
    return order != 0 ? order : COMPARE(a->handle, b->handle);
}

static void add_step(prof_buffer *steps, prof_recent_step step, int64_t from, int64_t until)
{
    if (prof_segment_overlaps(&step.segment, from, until)) {
        prof_buffer_append(steps, &step, sizeof(step));
    }
}

bool prof_steps_find(prof_buffer *steps, int64_t from_unix_ns, int64_t until_unix_ns,
                     prof_error *error)
{
    prof_buffer files = {0};
    prof_buffer segments = {0};
    bool succeeded = !prof_has_directory() || prof_steps_list_saved(&files, error);

    prof_find_segments(&segments, 0, PROF_NEVER);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&files, prof_file); i++) {
        const prof_file *file = &PROF_ITEMS(&files, prof_file)[i];
        if (settle_with_segments(file, &segments)) {
            add_step(steps, (prof_recent_step){{0, file->from_unix_ns, file->span_ns}, *file},
                     from_unix_ns, until_unix_ns);
        }
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&segments, prof_recent_segment); i++) {
        const prof_recent_segment *segment = &PROF_ITEMS(&segments, prof_recent_segment)[i];
        if (segment->handle != 0) {
            add_step(steps, (prof_recent_step){*segment, {.series = prof_region.header->first_id}},
                     from_unix_ns, until_unix_ns);
        }
    }
    prof_buffer_sort(steps, sizeof(prof_recent_step), oldest_first);
    steps->failed |= files.failed || segments.failed;
    prof_buffer_free(&files);
    prof_buffer_free(&segments);
    return succeeded;
}

int64_t prof_steps_recorded(const prof_buffer *steps, int64_t from_unix_ns, int64_t until_unix_ns)
{
    int64_t recorded = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(steps, prof_recent_step); i++) {
        const prof_recent_segment *step = &PROF_ITEMS(steps, prof_recent_step)[i].segment;
        int64_t start = step->from_unix_ns > from_unix_ns ? step->from_unix_ns : from_unix_ns;
        int64_t end = step->from_unix_ns + step->duration_ns;

        end = end < until_unix_ns ? end : until_unix_ns;
        if (end > start) {
            recorded += end - start;
            from_unix_ns = end;
        }
    }
    return recorded;
}

bool prof_step_load_saved(prof_profile *profile, const prof_file *file, bool *is_read,
                          prof_error *error)
{
    size_t first = prof_profile_sample_count(profile);
    prof_profile saved;

    prof_profile_init(&saved);
    *is_read = prof_file_read_step(file, &saved, profile, error) &&
               (saved.duration_ns <= file->span_ns + PROF_SECOND ||
                prof_fail(error, PROF_WRONG_STATE, "%s does not hold what its name says",
                          prof_file_name_of(file).text));
    bool succeeded = *is_read ? prof_combine_count(profile, first, error) &&
                                    prof_load_saved_segment(profile, &saved, error)
                              : error->cause != PROF_NO_MEMORY;
    if (!*is_read) {
        prof_buffer_truncate(&profile->samples, first * sizeof(prof_sample));
    }
    prof_profile_free(&saved);
    return succeeded;
}

/* What has been loaded so far. */
typedef struct {
    int64_t until_unix_ns;
    uint64_t series;
    int64_t twice_ns; /* recorded by two masters at once, and so to be counted once */
    size_t unread;
    prof_error why_unread;
} progress;

static void advance(progress *so_far, const prof_recent_step *step)
{
    int64_t from = step->segment.from_unix_ns;
    int64_t until = from + step->segment.duration_ns;

    if (step->file.series != so_far->series && from < so_far->until_unix_ns) {
        so_far->twice_ns += (until < so_far->until_unix_ns ? until : so_far->until_unix_ns) - from;
    }
    if (until > so_far->until_unix_ns) {
        so_far->until_unix_ns = until;
        so_far->series = step->file.series;
    }
}

static bool load_saved(prof_profile *profile, const prof_recent_step *step, progress *so_far,
                       prof_error *error)
{
    bool is_read;

    if (!prof_step_load_saved(profile, &step->file, &is_read, error)) {
        return false;
    }
    if (is_read) {
        advance(so_far, step);
    } else if (so_far->unread++ == 0) {
        so_far->why_unread = *error;
    }
    return true;
}

static void note_unread(prof_profile *profile, const progress *so_far)
{
    if (so_far->unread > 0) {
        prof_profile_note(profile, "%zu saved step%s could not be read, and %s left out: %s.",
                          so_far->unread, so_far->unread == 1 ? "" : "s",
                          so_far->unread == 1 ? "is" : "are", so_far->why_unread.message);
    }
}

bool prof_steps_load(prof_profile *profile, const prof_buffer *steps, prof_error *error)
{
    progress so_far = {0};
    bool succeeded = true;

    for (size_t i = 0; succeeded && i < PROF_ITEM_COUNT(steps, prof_recent_step); i++) {
        const prof_recent_step *step = &PROF_ITEMS(steps, prof_recent_step)[i];

        if (step->segment.handle == 0) {
            succeeded = load_saved(profile, step, &so_far, error);
        } else {
            succeeded = prof_load_segment(profile, &step->segment, error);
            advance(&so_far, step);
        }
    }
    profile->id = 0;
    profile->duration_ns -= so_far.twice_ns < profile->duration_ns ? so_far.twice_ns : 0;
    profile->span_ns = so_far.until_unix_ns - profile->started_unix_ns;
    note_unread(profile, &so_far);
    return succeeded;
}

bool prof_steps_load_as_base(prof_profile *profile, const prof_buffer *steps, prof_error *error)
{
    const prof_recent_step *all = PROF_ITEMS(steps, prof_recent_step);
    size_t count = PROF_ITEM_COUNT(steps, prof_recent_step);
    progress so_far = {0};
    prof_profile saved;
    int64_t duration = 0;
    bool succeeded = true;

    prof_profile_init(&saved);
    for (size_t i = 0; succeeded && i < count; i++) {
        if (all[i].segment.handle == 0) {
            succeeded = load_saved(&saved, &all[i], &so_far, error);
        } else if (prof_handle_is_live(all[i].segment.handle)) {
            duration += all[i].segment.duration_ns;
            advance(&so_far, &all[i]);
        }
    }
    duration += saved.duration_ns - so_far.twice_ns;
    double scale = duration > 0 ? (double)profile->duration_ns / (double)duration : 0;

    for (size_t i = 0; succeeded && i < count; i++) {
        prof_capture *capture = prof_capture_pin(all[i].segment.handle);
        succeeded = capture == NULL || prof_load_base(profile, capture, scale, error);
        prof_capture_unpin(capture);
    }
    succeeded = succeeded && prof_combine_base(profile, &saved, scale, error);
    prof_profile_free(&saved);
    note_unread(profile, &so_far);
    return succeeded;
}
