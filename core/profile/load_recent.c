#include "profile/load_recent.h"

#include <stdlib.h>

#include "capture/captures.h"
#include "capture/segments.h"
#include "profile/combine.h"
#include "profile/load.h"
#include "profile/processes.h"

/* Segments meet the wall clock's multiples only roughly, so a sliver of one does not count. */
#define SLIVER (PROF_SEGMENT / 50)

/* A smaller jump of the wall clock cannot be told from a pause between reading two clocks. */
#define SMALLEST_JUMP PROF_SECOND

static int oldest_first(const void *left, const void *right)
{
    prof_handle a = ((const prof_recent_segment *)left)->handle;
    prof_handle b = ((const prof_recent_segment *)right)->handle;
    return (a > b) - (a < b);
}

bool prof_segment_overlaps(const prof_recent_segment *segment, int64_t from, int64_t until)
{
    int64_t segment_until = segment->from_unix_ns + segment->duration_ns;
    int64_t shared = (until < segment_until ? until : segment_until) -
                     (from > segment->from_unix_ns ? from : segment->from_unix_ns);
    int64_t shorter = until - from < segment->duration_ns ? until - from : segment->duration_ns;
    return shared > (shorter / 4 < SLIVER ? shorter / 4 : SLIVER);
}

static void list_all_segments(prof_buffer *segments)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        prof_capture *capture = prof_capture_pin(handle);

        if (capture != NULL && capture->settings.kind == PROF_KIND_SEGMENT) {
            prof_recent_segment segment = {handle, capture->started_unix_ns,
                                           prof_capture_elapsed(capture)};
            if (segment.from_unix_ns >= 0 && segment.from_unix_ns <= PROF_FOR_EVER &&
                segment.duration_ns <= 2 * PROF_SEGMENT) {
                prof_buffer_append(segments, &segment, sizeof(segment));
            }
        }
        prof_capture_unpin(capture);
    }
}

/*
 * Once the wall clock has been set back, older segments claim times that newer ones have too, or
 * that are still to come. They move back with it, by whole milliseconds so that their times hold
 * still.
 */
static void follow_clock_back(prof_recent_segment *segments, size_t count)
{
    int64_t next = prof_clock_read(CLOCK_REALTIME);

    for (size_t i = count; i-- > 0;) {
        int64_t excess = segments[i].from_unix_ns + segments[i].duration_ns - next;
        if (excess > SMALLEST_JUMP) {
            segments[i].from_unix_ns -= excess - excess % PROF_MILLISECOND;
        }
        next = segments[i].from_unix_ns;
    }
}

void prof_find_segments(prof_buffer *segments, int64_t from_unix_ns, int64_t until_unix_ns)
{
    list_all_segments(segments);
    prof_recent_segment *all = PROF_ITEMS(segments, prof_recent_segment);
    size_t count = PROF_ITEM_COUNT(segments, prof_recent_segment);
    size_t kept = 0;

    if (count == 0) {
        return;
    }
    qsort(all, count, sizeof(*all), oldest_first);
    follow_clock_back(all, count);
    for (size_t i = 0; i < count; i++) {
        if (all[i].from_unix_ns >= 0 &&
            prof_segment_overlaps(&all[i], from_unix_ns, until_unix_ns)) {
            all[kept++] = all[i];
        }
    }
    prof_buffer_truncate(segments, kept * sizeof(*all));
}

static void merge_worker(prof_worker *into, const prof_worker *more)
{
    static const int gravity[] = {
        [PROF_WORKER_COMPLETE] = 0,     [PROF_WORKER_JOINED] = 1,     [PROF_WORKER_EXITED] = 2,
        [PROF_WORKER_UNRESPONSIVE] = 3, [PROF_WORKER_UNPROFILED] = 4,
    };
    bool is_known = into->kernel_cpu_ns >= 0 && more->kernel_cpu_ns >= 0;

    into->state = gravity[more->state] > gravity[into->state] ? more->state : into->state;
    into->delivered &= more->delivered;
    if (!is_known ||
        __builtin_add_overflow(into->kernel_cpu_ns, more->kernel_cpu_ns, &into->kernel_cpu_ns)) {
        into->kernel_cpu_ns = -1;
    }
}

/* Each segment has listed its own workers and notes. */
static void merge_repeats(prof_profile *profile)
{
    prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    const char **notes = PROF_ITEMS(&profile->notes, const char *);
    size_t kept = 0;

    prof_sort_workers(profile);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        if (kept > 0 && workers[kept - 1].pid == workers[i].pid) {
            merge_worker(&workers[kept - 1], &workers[i]);
        } else {
            workers[kept++] = workers[i];
        }
    }
    prof_buffer_truncate(&profile->workers, kept * sizeof(*workers));

    kept = 0;
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->notes, const char *); i++) {
        size_t earlier = 0;
        while (earlier < kept && notes[earlier] != notes[i]) {
            earlier++;
        }
        notes[earlier] = notes[i];
        kept += earlier == kept;
    }
    prof_buffer_truncate(&profile->notes, kept * sizeof(*notes));
}

/* The single values of the segments so far, which loading the next overwrites. */
typedef struct {
    int64_t started_unix_ns;
    int64_t duration_ns;
    int64_t period;
} earlier_segments;

static earlier_segments so_far(const prof_profile *profile)
{
    return (earlier_segments){profile->started_unix_ns, profile->duration_ns, profile->period};
}

static void add_up(prof_profile *profile, earlier_segments earlier, earlier_segments added)
{
    profile->started_unix_ns =
        earlier.started_unix_ns != 0 ? earlier.started_unix_ns : added.started_unix_ns;
    profile->duration_ns = earlier.duration_ns + added.duration_ns;
    profile->period = added.period > earlier.period ? added.period : earlier.period;
    profile->running = false;
    merge_repeats(profile);
}

bool prof_load_segment(prof_profile *profile, const prof_recent_segment *segment, prof_error *error)
{
    prof_capture *capture = prof_capture_pin(segment->handle);
    earlier_segments earlier = so_far(profile);

    if (capture == NULL) {
        return true;
    }
    bool succeeded = prof_load_description(profile, capture, error) &&
                     prof_load_samples(profile, capture, error);
    int64_t duration = profile->duration_ns < 2 * PROF_SEGMENT ? profile->duration_ns : 0;

    prof_capture_unpin(capture);
    add_up(profile, earlier, (earlier_segments){segment->from_unix_ns, duration, profile->period});
    return succeeded;
}

bool prof_load_saved_segment(prof_profile *profile, const prof_profile *saved, prof_error *error)
{
    earlier_segments earlier = so_far(profile);

    prof_combine_description(profile, saved);
    add_up(profile, earlier, so_far(saved));
    return prof_combine_samples(profile, saved, error);
}
