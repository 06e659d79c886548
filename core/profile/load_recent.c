#include "profile/load_recent.h"

#include <stdlib.h>

#include "capture/captures.h"
#include "capture/segments.h"
#include "profile/load.h"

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

static bool overlaps(const prof_recent_segment *segment, int64_t from, int64_t until)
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
        if (all[i].from_unix_ns >= 0 && overlaps(&all[i], from_unix_ns, until_unix_ns)) {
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

/* Each segment has listed its own workers and notes; the list of workers is sorted. */
static void merge_repeats(prof_profile *profile)
{
    prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    const char **notes = PROF_ITEMS(&profile->notes, const char *);
    size_t kept = 0;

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

bool prof_load_segments(prof_profile *profile, const prof_buffer *segments, prof_error *error)
{
    int64_t started = 0;
    int64_t duration = 0;
    int64_t longest_period = 0;
    bool succeeded = true;

    for (size_t i = 0; succeeded && i < PROF_ITEM_COUNT(segments, prof_recent_segment); i++) {
        const prof_recent_segment *segment = &PROF_ITEMS(segments, prof_recent_segment)[i];
        prof_capture *capture = prof_capture_pin(segment->handle);
        if (capture != NULL) {
            succeeded = prof_load_description(profile, capture, error) &&
                        prof_load_samples(profile, capture, error);
            started = started != 0 ? started : segment->from_unix_ns;
            longest_period = profile->period > longest_period ? profile->period : longest_period;
            duration += profile->duration_ns < 2 * PROF_SEGMENT ? profile->duration_ns : 0;
            merge_repeats(profile);
        }
        prof_capture_unpin(capture);
    }
    profile->started_unix_ns = started;
    profile->duration_ns = duration;
    profile->period = longest_period;
    profile->running = false;
    return succeeded;
}

bool prof_load_segments_as_base(prof_profile *profile, const prof_buffer *segments,
                                prof_error *error)
{
    const prof_recent_segment *segment = PROF_ITEMS(segments, prof_recent_segment);
    size_t count = PROF_ITEM_COUNT(segments, prof_recent_segment);
    double duration = 0;
    bool succeeded = true;

    for (size_t i = 0; i < count; i++) {
        duration += prof_handle_is_live(segment[i].handle) ? (double)segment[i].duration_ns : 0;
    }
    for (size_t i = 0; succeeded && i < count; i++) {
        prof_capture *capture = prof_capture_pin(segment[i].handle);
        profile->base_id = prof_handle_id(segment[i].handle);
        succeeded =
            capture == NULL ||
            prof_load_base(profile, capture, (double)profile->duration_ns / duration, error);
        prof_capture_unpin(capture);
    }
    return succeeded;
}
