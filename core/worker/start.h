/*
 * Starting a capture, finding one, and waiting for its end. No call blocks or needs a request:
 *
 *     prof_settings settings = {.event = ..., .kind = ..., .duration_ns = ...};
 *     prof_choose_engine(&settings, NULL, &error);
 *     prof_start_capture(&settings, &capture, &is_new, &error);
 *     while (prof_finish_capture(capture, deadline_ns, false, &wait_ns, &error) && wait_ns > 0)
 *         wait that long;
 *     prof_capture_unpin(capture);
 */
#ifndef PROF_WORKER_START_H
#define PROF_WORKER_START_H

#include "base/error.h"
#include "capture/captures.h"
#include "worker/engines.h"

/* Warms up the engines that record `event`. Call it until it returns true, before choosing one. */
bool prof_warm_up_engines(prof_event event);

/* Whether the engine that `settings` names could record them here. If not, fills `why_not`. */
bool prof_engine_accepts(prof_settings settings, prof_error *why_not);

/* Returns an engine that accepts `wanted`, or PROF_ENGINE_END if none does. */
prof_engine_id prof_find_engine(prof_settings wanted, bool prefers_default);

/*
 * Completes `settings` with the engine called `name`, and with that engine's period if theirs is 0.
 * A NULL `name` means the event's default, or for a snapshot the engine that has been recording.
 */
bool prof_choose_engine(prof_settings *settings, const char *name, prof_error *error);

/*
 * Starts a capture in every worker, and pins it in `*capture`. With PROF_KIND_START_STOP an event
 * has one capture at a time: if that is running already, it is pinned instead and `*is_new` is
 * false.
 */
bool prof_start_capture(const prof_settings *settings, prof_capture **capture, bool *is_new,
                        prof_error *error);

/* Pins the capture with this `id` in `*capture`, or says whether there ever was one. */
bool prof_find_capture(int64_t id, prof_capture **capture, prof_error *error);

/*
 * Stops `capture` if `deadline_ns` has passed, and sets `*wait_ns` to the time after which to call
 * again, or to 0 once the capture has settled. The caller keeps the deadline, because the capture's
 * own could be overwritten. `seldom` spares wake-ups, for a capture that counts them. A capture
 * that is deleted meanwhile only ends early: the caller's pin keeps it readable.
 */
bool prof_finish_capture(prof_capture *capture, int64_t deadline_ns, bool seldom, int64_t *wait_ns,
                         prof_error *error);

#endif
