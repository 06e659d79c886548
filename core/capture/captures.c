#include "capture/captures.h"

#include "base/clock.h"
#include "capture/participants.h"
#include "store/workers.h"

bool prof_capture_settings(const prof_capture *capture, prof_settings *settings)
{
    *settings = *(const volatile prof_settings *)&capture->settings;
    bool has_source = settings->kind == PROF_KIND_STATS
                          ? settings->engine == PROF_ENGINE_END && settings->period == 0 &&
                                settings->event >= PROF_EVENT_END
                          : settings->engine < PROF_ENGINE_END && settings->period > 0 &&
                                settings->event < PROF_EVENT_END;

    return has_source && settings->event < PROF_EVENT_ALL_END && settings->kind < PROF_KIND_END &&
           settings->period <= PROF_MAX_PERIOD && settings->duration_ns >= 0 &&
           settings->duration_ns <= PROF_FOR_EVER;
}

int64_t prof_capture_longest_period(const prof_capture *capture, const prof_settings *settings)
{
    int64_t reported = capture->longest_period;
    return reported > settings->period && reported <= PROF_MAX_PERIOD ? reported : settings->period;
}

void prof_capture_report_period(prof_capture *capture, int64_t period)
{
    int64_t seen = capture->longest_period;

    while (seen < period &&
           !atomic_compare_exchange_weak(&capture->longest_period, &seen, period)) {
    }
}

bool prof_capture_is_running(const prof_capture *capture)
{
    return prof_now() < capture->stop_ns;
}

int64_t prof_capture_elapsed(const prof_capture *capture)
{
    int64_t now = prof_now();
    int64_t stop = capture->stop_ns;
    int64_t end = now < stop ? now : stop;
    int64_t start = capture->started_ns;
    return start >= 0 && start < end ? end - start : 0;
}

int64_t prof_capture_grace(const prof_capture *capture)
{
    return capture->settings.delivers_at_stop ? 3 * PROF_SECOND : 750 * PROF_MILLISECOND;
}

bool prof_capture_accepts_records(const prof_capture *capture)
{
    return !capture->settled && prof_now() - prof_capture_grace(capture) < capture->stop_ns;
}

bool prof_capture_is_settled(prof_capture *capture)
{
    if (!capture->settled && (!prof_capture_accepts_records(capture) ||
                              (!prof_capture_is_running(capture) &&
                               prof_participants_reached(capture, PROF_PARTICIPANT_FINISHED)))) {
        capture->last_configuration = prof_newest_configuration();
        capture->settled = true;
    }
    return capture->settled;
}

void prof_capture_stop(prof_capture *capture)
{
    int64_t now = prof_now();
    int64_t deadline = capture->stop_ns;

    if (now < deadline && atomic_compare_exchange_strong(&capture->stop_ns, &deadline, now)) {
        prof_region_announce();
    }
}

void prof_capture_delete(prof_capture *capture)
{
    prof_slot_drop(capture->handle);
    prof_capture_stop(capture);
}

prof_capture *prof_capture_pin_running(prof_handle handle)
{
    prof_capture *capture = prof_capture_pin(handle);
    if (capture != NULL && !prof_capture_is_running(capture)) {
        prof_capture_unpin(capture);
        return NULL;
    }
    return capture;
}

/* A capture stays active until it has settled, so that every worker gets to see it. */
static prof_capture *pin_unsettled(prof_handle handle)
{
    prof_capture *capture = prof_capture_pin(handle);
    if (capture != NULL && prof_capture_is_settled(capture)) {
        prof_capture_unpin(capture);
        return NULL;
    }
    return capture;
}

static bool is_active(prof_handle handle)
{
    prof_capture *capture = pin_unsettled(handle);
    prof_capture_unpin(capture);
    return capture != NULL;
}

static unsigned count_free_entries(void)
{
    unsigned count = 0;
    for (size_t i = 0; i < PROF_MAX_ACTIVE; i++) {
        count += !is_active(prof_region.header->active[i]);
    }
    return count;
}

static bool activate(prof_handle handle)
{
    for (size_t i = 0; i < PROF_MAX_ACTIVE; i++) {
        _Atomic prof_handle *entry = &prof_region.header->active[i];
        prof_handle holder = *entry;
        if (!is_active(holder) && atomic_compare_exchange_strong(entry, &holder, handle)) {
            return true;
        }
    }
    return false;
}

/* Another running capture that needs the same one-at-a-time engine, pinned. */
static prof_capture *find_rival(const prof_settings *settings, prof_handle own)
{
    for (size_t i = 0; i < PROF_MAX_ACTIVE && settings->is_exclusive; i++) {
        prof_handle handle = prof_region.header->active[i];
        prof_capture *other = handle != own ? pin_unsettled(handle) : NULL;
        if (other != NULL && other->settings.engine == settings->engine) {
            return other;
        }
        prof_capture_unpin(other);
    }
    return NULL;
}

prof_capture *prof_capture_create(const prof_settings *settings, uint32_t chunk_quota)
{
    bool is_segment = settings->kind == PROF_KIND_SEGMENT;
    prof_capture *capture = prof_slot_claim(is_segment ? PROF_SLOTS_WITH_OWN_PIN : 0, chunk_quota);

    if (capture != NULL) {
        capture->settings = *settings;
        capture->creator = prof_self.pid;
        /* It is not to be saved unless a finding cites it. */
        capture->saver = settings->kind == PROF_KIND_DIAGNOSIS ? PROF_SAVED : PROF_UNSAVED;
        prof_participants_expect_all(capture);
        capture->started_ns = prof_now();
        capture->started_unix_ns = prof_clock_read(CLOCK_REALTIME);
        capture->stop_ns = capture->started_ns + settings->duration_ns;
        prof_slot_publish(capture);
    }
    return capture;
}

/* Finds what keeps a capture from running. `own` is its handle if it is active already, or 0. */
static prof_begin_result find_obstacle(const prof_settings *settings, prof_handle own,
                                       prof_capture **other)
{
    unsigned needed = (own == 0) + prof_spares_last_entry(settings);

    if ((*other = find_rival(settings, own)) != NULL) {
        return PROF_BEGIN_ENGINE_BUSY;
    }
    return count_free_entries() < needed ? PROF_BEGIN_TOO_MANY : PROF_BEGAN;
}

/*
 * Two workers may begin captures at the same moment. Each makes its own active and then looks for
 * obstacles again, so that at least one of them sees the other.
 */
static prof_begin_result admit(const prof_settings *settings, prof_handle handle,
                               prof_handle last_started, prof_capture **other)
{
    _Atomic prof_handle *started = &prof_region.header->started[settings->event];

    *other = NULL;
    if (!activate(handle)) {
        return PROF_BEGIN_TOO_MANY;
    }
    prof_begin_result result = find_obstacle(settings, handle, other);
    if (result == PROF_BEGAN && settings->kind == PROF_KIND_START_STOP &&
        !atomic_compare_exchange_strong(started, &last_started, handle)) {
        *other = prof_capture_pin(last_started);
        return *other != NULL ? PROF_BEGIN_ALREADY_RUNNING : PROF_BEGIN_TOO_MANY;
    }
    return result;
}

prof_begin_result prof_capture_begin(const prof_settings *settings, prof_capture **capture)
{
    prof_handle last_started = prof_region.header->started[settings->event];

    if (settings->kind == PROF_KIND_START_STOP &&
        (*capture = prof_capture_pin_running(last_started)) != NULL) {
        return PROF_BEGIN_ALREADY_RUNNING;
    }
    prof_begin_result result = find_obstacle(settings, 0, capture);
    if (result != PROF_BEGAN) {
        return result;
    }
    prof_captures_make_room();
    prof_capture *created = prof_capture_create(settings, prof_region.budget.one_capture);
    if (created == NULL) {
        return PROF_BEGIN_NO_MEMORY;
    }
    result = admit(settings, created->handle, last_started, capture);
    if (result == PROF_BEGAN) {
        *capture = created;
        atomic_fetch_add(&prof_region.header->statistics.captures[settings->event], 1);
        prof_region_announce();
    } else {
        prof_capture_delete(created);
        prof_capture_unpin(created);
    }
    return result;
}

prof_capture *prof_capture_continue(size_t entry, const prof_settings *settings,
                                    uint32_t chunk_quota)
{
    _Atomic prof_handle *cell = &prof_region.header->active[entry];
    prof_handle holder = *cell;
    prof_capture *capture = prof_capture_pin_running(holder);

    if (capture != NULL || settings == NULL ||
        (capture = prof_capture_create(settings, chunk_quota)) == NULL) {
        return capture;
    }
    if (!atomic_compare_exchange_strong(cell, &holder, capture->handle)) {
        prof_slot_drop(capture->handle);
        prof_capture_unpin(capture);
        return prof_capture_pin(holder);
    }
    prof_region_announce();
    return capture;
}

prof_capture *prof_continuous_heap(const prof_settings *settings)
{
    prof_settings heap = settings != NULL ? *settings : (prof_settings){0};

    heap.event = PROF_EVENT_HEAP;
    heap.kind = PROF_KIND_CONTINUOUS_HEAP;
    heap.duration_ns = PROF_FOR_EVER;
    return prof_capture_continue(PROF_ACTIVE_HEAP, settings != NULL ? &heap : NULL,
                                 prof_region.budget.continuous_heap);
}

prof_capture *prof_capture_find(uint64_t id)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        if (handle != 0 && prof_handle_id(handle) == id &&
            !prof_capture_is_continuous(&prof_region.captures[slot])) {
            return prof_capture_pin(handle);
        }
    }
    return NULL;
}

bool prof_capture_once_existed(uint64_t id)
{
    return id >= prof_region.header->first_id && id < prof_region.header->next_id;
}

int64_t prof_captures_next_stop(void)
{
    int64_t first = PROF_NEVER;

    for (size_t i = 0; i < PROF_MAX_ACTIVE; i++) {
        prof_capture *capture = prof_capture_pin_running(prof_region.header->active[i]);
        if (capture != NULL && capture->stop_ns < first) {
            first = capture->stop_ns;
        }
        prof_capture_unpin(capture);
    }
    return first;
}
