/*
 * Begins, stops and keeps captures. No process owns one: it runs while it is in the region's list
 * of active captures and its deadline has not passed. A `capture` that is passed must be pinned.
 *
 *     running -> stopped -> settled: every worker has finished its part, or their time is up
 */
#ifndef PROF_CAPTURE_CAPTURES_H
#define PROF_CAPTURE_CAPTURES_H

#include "capture/slots.h"

/* The duration of a capture that has no deadline. */
#define PROF_FOR_EVER (INT64_C(1) << 61)

typedef enum {
    PROF_BEGAN,
    PROF_BEGIN_ALREADY_RUNNING, /* /start has one running for this event */
    PROF_BEGIN_ENGINE_BUSY,     /* its engine serves one capture at a time */
    PROF_BEGIN_TOO_MANY,
    PROF_BEGIN_NO_MEMORY,
} prof_begin_result;

/*
 * Begins a capture with `settings` and wakes the workers. Sets `*capture` to the new capture, or to
 * the one that is in the way, pinned; otherwise to NULL.
 */
prof_begin_result prof_capture_begin(const prof_settings *settings, prof_capture **capture);

/* Creates a pinned capture that is not active, so no worker joins it. NULL if there is no room. */
prof_capture *prof_capture_create(const prof_settings *settings, uint32_t chunk_quota);

void prof_capture_stop(prof_capture *capture);

/*
 * Returns the continuous capture that runs in `entry` of the active captures, pinned, or NULL. If
 * none runs and `settings` is not NULL, it begins one.
 */
prof_capture *prof_capture_continue(size_t entry, const prof_settings *settings,
                                    uint32_t chunk_quota);

/*
 * Returns the continuous heap capture, pinned, or NULL. If none runs and `settings` is not NULL, it
 * begins one with their engine and period.
 */
prof_capture *prof_continuous_heap(const prof_settings *settings);

/* Stops `capture` and drops it. Its memory is freed when the last pin is gone. */
void prof_capture_delete(prof_capture *capture);

/* Returns the period of `settings`, or the longest that a worker has reported, if longer. */
int64_t prof_capture_longest_period(const prof_capture *capture, const prof_settings *settings);
void prof_capture_report_period(prof_capture *capture, int64_t period);

bool prof_capture_is_running(const prof_capture *capture);
bool prof_capture_is_settled(prof_capture *capture);

/* Returns how long workers have to deliver after `capture` stops. */
int64_t prof_capture_grace(const prof_capture *capture);

/* Tells whether workers may still deliver: `capture` has not settled, and its grace is not over. */
bool prof_capture_accepts_records(const prof_capture *capture);

/* Returns how long `capture` has run. */
int64_t prof_capture_elapsed(const prof_capture *capture);

/* Copies the settings of `capture` out of the region. False if they are garbage. */
bool prof_capture_settings(const prof_capture *capture, prof_settings *settings);

/* Returns the capture of `handle`, pinned, or NULL unless it is running. */
prof_capture *prof_capture_pin_running(prof_handle handle);

/* Returns the capture with `id`, pinned, or NULL. It finds no continuous capture. */
prof_capture *prof_capture_find(uint64_t id);

/* Tells whether a capture has ever had `id`. */
bool prof_capture_once_existed(uint64_t id);

/* Returns the earliest deadline of the running captures that were asked for, or PROF_NEVER. */
int64_t prof_captures_next_stop(void);

/*
 * Adds finished segments to the totals. Drops captures beyond the history and segments beyond the
 * window, and then the oldest of either while memory is short.
 */
void prof_captures_tidy(void);

/* Tidies, and tells whether one more capture for an incident, running or not, is within budget. */
bool prof_captures_have_room_for_incident(bool runs);

/* Frees the slots of dead workers and tidies, before a capture is created. It is slow. */
void prof_captures_make_room(void);

/*
 * Frees the names that nothing refers to. If names are still short of room, it drops the oldest
 * capture that keeps retired ones, and returns whether that was the continuous heap. It allocates.
 */
bool prof_captures_reclaim_names(void);

static inline bool prof_capture_is_continuous(const prof_capture *capture)
{
    return capture->settings.kind == PROF_KIND_SEGMENT ||
           capture->settings.kind == PROF_KIND_CONTINUOUS_HEAP ||
           capture->settings.kind == PROF_KIND_HELD;
}

/* A scraper or a diagnosis must leave room for one more capture. */
static inline bool prof_spares_last_entry(const prof_settings *settings)
{
    return settings->kind == PROF_KIND_SCRAPE || settings->spares_last_entry != 0;
}

/* Tells whether `capture` is kept when it has settled: in the history, or apart from it. */
static inline bool prof_capture_is_kept(const prof_capture *capture)
{
    return capture->settings.kind == PROF_KIND_START_STOP ||
           capture->settings.kind == PROF_KIND_PROFILE ||
           capture->settings.kind == PROF_KIND_DIAGNOSIS ||
           capture->settings.kind == PROF_KIND_INCIDENT;
}

#endif
