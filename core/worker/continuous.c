#include "worker/continuous.h"

#include <unistd.h>

#include "capture/captures.h"
#include "capture/segments.h"
#include "host/host.h"
#include "store/workers.h"
#include "worker/engines.h"

/* A prime, so that it keeps step with nothing that the server does. */
#define RECENT_HZ 19
#define HEAP_INTERVAL (INT64_C(512) * 1024)
#define BYTES_A_SAMPLE 128
#define RETRY (100 * PROF_MILLISECOND)
#define SWEEP_PERIOD (PROF_SECOND / 2)

static long cores = 1;
static _Atomic bool heap_had_no_room;
static _Atomic bool segment_had_no_room;

/* nginx is sampled in one thread of each worker, and a container may have few on a large host. */
static long most_busy_threads(void)
{
    long workers = 0;

    if (!prof_process.host.has_event_loop) {
        return cores;
    }
    for (uint32_t i = 0, span = prof_workers_span(); i < span && workers < cores; i++) {
        workers += prof_workers_pid(i) != 0;
    }
    return workers > 0 ? workers : 1;
}

/* Lower where a segment could not hold the samples of all threads that can be busy at once. */
static int64_t choose_recent_hz(void)
{
    int64_t samples = (int64_t)prof_segment_share() * PROF_CHUNK_SIZE / BYTES_A_SAMPLE;
    int64_t hz = samples / (PROF_SEGMENT / PROF_SECOND) / most_busy_threads();
    return hz < 1 ? 1 : hz < RECENT_HZ ? hz : RECENT_HZ;
}

void prof_continuous_configure(unsigned events)
{
    if (events & PROF_EVENT_BIT(PROF_EVENT_CPU)) {
        long online = sysconf(_SC_NPROCESSORS_ONLN);
        cores = online > 0 ? online : 1;
    }
    if (atomic_exchange(&prof_region.header->continuous, events) != events) {
        prof_region_announce();
    }
}

bool prof_continuous_is_wanted(prof_event event)
{
    return (prof_region.header->continuous & PROF_EVENT_BIT(event)) != 0;
}

/* Every worker wakes when a segment ends. One creates the next; if it dies, another soon may. */
static bool take_turn_to_create(void)
{
    return prof_region_take_turn(&prof_region.header->creating_segment_until_ns, RETRY);
}

static int64_t renew_heap(void)
{
    prof_settings settings = {.engine = prof_engine_default(PROF_EVENT_HEAP),
                              .period = HEAP_INTERVAL};
    bool is_wanted = prof_continuous_is_wanted(PROF_EVENT_HEAP);
    prof_capture *capture = prof_continuous_heap(NULL);

    if (capture != NULL && (capture->settings.engine == settings.engine) != is_wanted) {
        prof_capture_delete(capture);
    }
    prof_capture_unpin(capture);
    if (is_wanted && capture == NULL) {
        prof_captures_make_room();
    }
    capture = is_wanted ? prof_continuous_heap(&settings) : NULL;
    heap_had_no_room = is_wanted && capture == NULL;
    prof_capture_unpin(capture);
    return is_wanted && capture == NULL ? prof_now() + RETRY : PROF_NEVER;
}

/* Segments end on the wall clock's multiples of their length, as other graphs do. */
static prof_capture *begin_segment(void)
{
    int64_t left = PROF_SEGMENT - prof_clock_read(CLOCK_REALTIME) % PROF_SEGMENT;
    prof_settings settings = {
        .event = PROF_EVENT_CPU,
        .engine = prof_engine_default(PROF_EVENT_CPU),
        .kind = PROF_KIND_SEGMENT,
        .period = PROF_SECOND / choose_recent_hz(),
        .duration_ns = left < PROF_SEGMENT / 100 ? left + PROF_SEGMENT : left,
    };
    return prof_capture_continue(PROF_ACTIVE_SEGMENT, &settings, prof_region.budget.one_segment);
}

/*
 * A signal handler begins segments too, or the recording would stop while every worker spins. It
 * leaves the slow search for room to the event loops, until the spinning has filled the region.
 */
static int64_t renew_segment(bool in_signal_handler)
{
    bool is_wanted = prof_continuous_is_wanted(PROF_EVENT_CPU);
    prof_capture *segment = prof_capture_continue(PROF_ACTIVE_SEGMENT, NULL, 0);

    if (segment != NULL && !is_wanted) {
        prof_capture_stop(segment);
    } else if (segment == NULL && is_wanted && take_turn_to_create()) {
        segment = in_signal_handler ? begin_segment() : NULL;
        if (segment == NULL) {
            prof_captures_make_room();
            segment = begin_segment();
            segment_had_no_room = segment == NULL;
        }
    }
    prof_capture_unpin(segment);
    return is_wanted && segment == NULL ? prof_now() + RETRY : PROF_NEVER;
}

int64_t prof_continuous_renew(bool in_signal_handler)
{
    if (!prof_region_is_intact()) {
        return PROF_NEVER;
    }
    int64_t heap = in_signal_handler ? PROF_NEVER : renew_heap();
    int64_t segment = renew_segment(in_signal_handler);
    return heap < segment ? heap : segment;
}

void prof_continuous_maintain(void)
{
    static bool was_paused;
    bool is_paused = heap_had_no_room || segment_had_no_room;
    prof_region_header *header = prof_region.header;

    if (is_paused && !was_paused) {
        prof_log(PROF_LOG_WARNING,
                 "continuous recording is paused until a capture ends or is deleted: %s is full",
                 prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
    was_paused = is_paused;

    /* Only a reload can retire a name. */
    if (prof_self.slot != NULL && prof_region_is_intact() && prof_newest_configuration() > 1 &&
        prof_region_take_turn(&header->sweeping_until_ns, SWEEP_PERIOD) &&
        prof_captures_reclaim_names()) {
        header->heap_dropped_ns = prof_now();
        prof_log(PROF_LOG_WARNING,
                 "the continuous heap profile begins anew, to free the names of old locations; "
                 "raise %s to keep it longer",
                 prof_directive_name(PROF_DIRECTIVE_MEMORY));
    }
}
