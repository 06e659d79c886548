/* Drops the finished captures that need not or cannot be kept. */
#include "capture/captures.h"

#include "base/clock.h"
#include "capture/segments.h"
#include "store/workers.h"

typedef struct {
    unsigned kept;
    prof_handle oldest;
    int64_t oldest_stop_ns;
} survey;

/* Stops a capture whose request has gone with its worker. */
static void stop_if_orphaned(prof_capture *capture)
{
    if (capture->settings.kind != PROF_KIND_START_STOP && !prof_capture_is_continuous(capture) &&
        prof_capture_is_running(capture) && !prof_worker_is_alive(capture->creator)) {
        prof_capture_stop(capture);
    }
}

/* Counts the kept captures, and drops the others. A request that waits for one holds a pin. */
static survey survey_finished(void)
{
    survey found = {.oldest_stop_ns = PROF_NEVER};

    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        prof_capture *capture = prof_capture_pin(handle);

        if (capture != NULL) {
            stop_if_orphaned(capture);
        }
        if (capture != NULL && prof_capture_is_settled(capture) &&
            !prof_capture_is_continuous(capture)) {
            if (!prof_capture_is_kept(capture)) {
                prof_slot_drop(handle);
            } else if (found.kept++ == 0 || capture->stop_ns < found.oldest_stop_ns) {
                found.oldest = handle;
                found.oldest_stop_ns = capture->stop_ns;
            }
        }
        prof_capture_unpin(capture);
    }
    return found;
}

/* Counts what dropped captures hold as free: it will be, once the last reader has let go. */
static bool is_short_of_memory(void)
{
    uint64_t held = prof_region.header->dictionary.chunks;

    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        held += prof_slot_handle(slot) != 0 ? prof_region.captures[slot].table.chunks : 0;
    }
    return held > prof_region.chunk_count - prof_region.budget.kept_free;
}

void prof_captures_tidy(void)
{
    prof_segments_tidy();
    for (uint32_t round = 0; round < PROF_CAPTURE_SLOTS; round++) {
        survey found = survey_finished();
        prof_slots_collect();

        /* The newest stays whatever happens: someone may be about to ask for it. */
        if (found.kept <= 1 ||
            (found.kept <= prof_region.header->history && !is_short_of_memory())) {
            return;
        }
        prof_slot_drop(found.oldest);
    }
}

void prof_captures_make_room(void)
{
    prof_workers_reap();
    prof_captures_tidy();
}
