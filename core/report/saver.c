#include "report/saver.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/incidents.h"
#include "capture/participants.h"
#include "directory/retention.h"
#include "host/host.h"
#include "profile/audit.h"
#include "profile/load.h"
#include "report/job.h"
#include "report/report.h"
#include "store/workers.h"

#define POLL PROF_SECOND
#define POLL_SOON (20 * PROF_MILLISECOND)
#define TIDY_PERIOD (60 * PROF_SECOND)

/* How often what still changes is saved again. */
#define RESAVE_PERIOD PROF_SECOND

/* What the thread is to do, besides saving the captures that have settled. */
typedef struct {
    prof_capture *claimed;
    bool tidies;
    bool saves_incidents;
    bool is_leaving;
    bool has_turn_to_leave;
} orders;

/* Whoever sets `is_busy` owns the variables below, until it clears it or starts the thread. */
static _Atomic bool is_busy;
static orders todo;
static prof_error last_failure;
static unsigned unlogged_failures;

static _Atomic int64_t disk_since_ns; /* of the thread's call on the disk, or 0 */
static _Atomic bool told_of_slowness;

static void report_failure(const char *what, uint64_t id, const prof_error *why)
{
    prof_directory_state *state = &prof_region.header->directory;
    char subject[48] = "";

    if (what != NULL) {
        snprintf(subject, sizeof(subject), "%s %" PRIu64 " was not saved: ", what, id);
    }
    prof_fail(&last_failure, why->cause, "%s%.460s", subject, why->message);
    prof_hint(&last_failure, "%s", why->hint);
    unlogged_failures++;
    snprintf(state->note, sizeof(state->note), "%.500s.%s%.500s", last_failure.message,
             why->hint[0] != '\0' ? " " : "", why->hint);
    state->failed_unix_ns = prof_clock_read(CLOCK_REALTIME);
    state->failures++;
}

/* Never call it from the saver's thread, which can outlive the server's log. */
static void log_failures(void)
{
    if (unlogged_failures > 0) {
        prof_log(PROF_LOG_WARNING, "%s: %s%s.%s%s", prof_directive_name(PROF_DIRECTIVE_DIRECTORY),
                 last_failure.message, unlogged_failures > 1 ? ", after other failures" : "",
                 last_failure.hint[0] != '\0' ? " " : "", last_failure.hint);
    }
    unlogged_failures = 0;
}

static bool write_file(const prof_file *file, prof_profile *profile, prof_error *error)
{
    return prof_directory_save(file, profile, SIZE_MAX, prof_clock_read(CLOCK_REALTIME), error);
}

static bool is_segment(const prof_capture *capture)
{
    return capture->settings.kind == PROF_KIND_SEGMENT;
}

static bool is_of_incident(const prof_capture *capture)
{
    return capture->settings.kind == PROF_KIND_INCIDENT;
}

/* An incident's profiles can grow after they have settled, so they are saved with the incident. */
static bool is_to_be_saved(const prof_capture *capture)
{
    return is_segment(capture) || (prof_capture_is_kept(capture) && !is_of_incident(capture));
}

static const char *what_is(const prof_capture *capture)
{
    return is_segment(capture) ? "step" : "capture";
}

/*
 * Names a segment without source lines, which cost too much, and drops the notes from that: a span
 * of segments gets its own when it is loaded.
 */
static bool finish_segment(prof_profile *profile, prof_file *file, prof_error *error)
{
    size_t notes = profile->notes.length;
    bool succeeded = prof_name_profile(profile, false, error);

    prof_buffer_truncate(&profile->notes, notes);
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        file->cpu_ns += prof_profile_sample(profile, i)->amount.value;
    }
    file->kind = PROF_FILE_RECENT;
    file->cpu_ns = prof_file_time(file->cpu_ns);
    file->last_id = file->id;
    file->series = prof_region.header->first_id;
    file->span_ns =
        prof_file_time(profile->started_unix_ns + profile->duration_ns) - file->from_unix_ns;
    profile->id = 0;
    profile->span_ns = profile->duration_ns;
    return succeeded;
}

static bool finish_capture(prof_profile *profile, prof_capture *capture, prof_file *file,
                           prof_error *error)
{
    file->kind = is_of_incident(capture) ? PROF_FILE_INCIDENT_PROFILE : PROF_FILE_CAPTURE;
    if (profile->running) {
        prof_profile_note(profile, "This was saved before its end, and the server stopped first.");
    }
    if (!prof_load_listing(profile, capture, error) ||
        !prof_load_allocated(profile, capture, error)) {
        return false;
    }
    prof_audit(profile);
    return prof_name_profile(profile, !todo.is_leaving && !profile->running, error);
}

/* Only the last save of a capture, whose claim this worker holds, marks it as saved. */
static void save_capture(prof_capture *capture, bool is_claimed)
{
    prof_file file = {.id = prof_handle_id(capture->handle)};
    int32_t claim = prof_self.pid;
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    bool succeeded = prof_load_description(&profile, capture, &error) &&
                     prof_load_samples(&profile, capture, &error) &&
                     ((profile.started_unix_ns > 0 && profile.started_unix_ns <= PROF_FOR_EVER &&
                       profile.duration_ns <= PROF_MAX_AMOUNT) ||
                      prof_fail_damaged(&error));
    if (succeeded) {
        file.from_unix_ns = prof_file_time(profile.started_unix_ns);
        succeeded = is_segment(capture) ? finish_segment(&profile, &file, &error)
                                        : finish_capture(&profile, capture, &file, &error);
    }
    profile.running = false;
    if (!succeeded || ((is_claimed || capture->saver == PROF_UNSAVED || is_of_incident(capture)) &&
                       !write_file(&file, &profile, &error))) {
        report_failure(what_is(capture), file.id, &error);
    }
    prof_profile_free(&profile);
    if (is_claimed) {
        atomic_compare_exchange_strong(&capture->saver, &claim, PROF_SAVED);
    }
    if (succeeded && capture->saver == PROF_DELETED) {
        prof_file_delete(&file, &error);
    }
}

/* A capture that has cost one worker its life is not tried on the next. */
static void give_up_if_orphaned(prof_capture *capture)
{
    int32_t saver = capture->saver;
    prof_error why;

    if (saver > 0 && !prof_worker_is_alive(saver) &&
        atomic_compare_exchange_strong(&capture->saver, &saver, PROF_SAVED)) {
        prof_fail(&why, PROF_WRONG_STATE, "worker %d ended while it was writing", (int)saver);
        report_failure(what_is(capture), prof_handle_id(capture->handle), &why);
    }
}

/* Returns the capture in `slot`, pinned, if it has yet to be saved. */
static prof_capture *pin_unsaved(uint32_t slot)
{
    prof_handle handle = prof_slot_handle(slot);
    prof_capture *capture =
        handle != 0 && prof_region.captures[slot].saver >= 0 ? prof_capture_pin(handle) : NULL;

    if (capture != NULL) {
        give_up_if_orphaned(capture);
    }
    if (capture != NULL && (capture->saver != PROF_UNSAVED || !is_to_be_saved(capture))) {
        prof_capture_unpin(capture);
        return NULL;
    }
    return capture;
}

/* Claims a capture that has settled and returns it, pinned. Sets `*is_near` if one is about to. */
static prof_capture *claim_next(bool *is_near)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_capture *capture = pin_unsaved(slot);
        int32_t unsaved = PROF_UNSAVED;

        if (capture != NULL && prof_capture_is_settled(capture) &&
            atomic_compare_exchange_strong(&capture->saver, &unsaved, prof_self.pid)) {
            return capture;
        }
        /* Every worker sees a segment end, and the next poll is soon enough for it. */
        *is_near |= capture != NULL && !is_segment(capture) && !prof_capture_is_running(capture);
        prof_capture_unpin(capture);
    }
    return NULL;
}

/* Of workers that exit together, the first saves what runs, and the last does so again. */
static void save_unsettled(void)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_capture *capture = pin_unsaved(slot);

        if (capture != NULL && (todo.has_turn_to_leave ||
                                prof_participants_reached(capture, PROF_PARTICIPANT_FINISHED))) {
            save_capture(capture, false);
        }
        prof_capture_unpin(capture);
    }
}

/*
 * Returns a mark that changes when `incident` is due to be saved again. While it is open, that is
 * each second for ten seconds, and then every ten.
 */
static uint64_t mark_of(const prof_incident *incident)
{
    int64_t seconds = incident->duration_ns / PROF_SECOND;
    uint64_t mark = prof_hash_bytes(incident->id, incident->profiles, sizeof(incident->profiles));

    if (!incident->is_open || todo.is_leaving) {
        return prof_hash_word(mark, incident->revision) << 1 | 1;
    }
    mark = prof_hash_word(mark, (uint64_t)(seconds < 10 ? seconds : seconds / 10 * 10));
    return prof_hash_bytes(mark, incident->summary, strlen(incident->summary)) << 2 | 2;
}

/* Finds the next incident that has changed since it was saved, and returns its mark for that. */
static uint64_t next_changed_incident(uint32_t *cursor, prof_incident *incident)
{
    while (prof_incidents_next(cursor, incident)) {
        uint64_t mark = mark_of(incident);
        if (prof_region.incidents[*cursor - 1].saved != mark) {
            return mark;
        }
    }
    return 0;
}

/* Repeats that are folded into an incident that is over leave its profiles as they are. */
static void save_profiles_of(const prof_incident *incident)
{
    for (size_t i = 0; i < PROF_INCIDENT_PROFILES; i++) {
        prof_capture *capture = prof_capture_find(incident->profiles[i]);
        int32_t unsaved = PROF_UNSAVED;

        if (capture != NULL && is_of_incident(capture) &&
            (incident->count == 1 || capture->saver == PROF_UNSAVED)) {
            save_capture(capture, false);
            atomic_compare_exchange_strong(&capture->saver, &unsaved,
                                           incident->is_open ? PROF_UNSAVED : PROF_SAVED);
        }
        prof_capture_unpin(capture);
    }
}

static void save_incident(const prof_incident *incident)
{
    prof_file file = {.kind = PROF_FILE_INCIDENT,
                      .from_unix_ns = prof_file_time(incident->started_unix_ns),
                      .id = incident->id};
    prof_profile profile;
    prof_error error;

    prof_profile_init(&profile);
    profile.incident = *incident;
    profile.started_unix_ns = incident->started_unix_ns;
    profile.period = 1;
    prof_profile_note(&profile, "%s: %s", prof_incident_kind_names[incident->kind],
                      incident->summary);
    if (!write_file(&file, &profile, &error)) {
        report_failure("incident", incident->id, &error);
    }
    prof_profile_free(&profile);
}

static void save_incidents(void)
{
    prof_incident incident;
    uint64_t mark;

    for (uint32_t at = 0; (mark = next_changed_incident(&at, &incident)) != 0;) {
        _Atomic uint64_t *saved = &prof_region.incidents[at - 1].saved;

        if (atomic_exchange(saved, mark) != mark) {
            save_incident(&incident);
            save_profiles_of(&incident);

            /* Another worker has saved a later state meanwhile, which this may have replaced. */
            if (*saved != mark) {
                *saved = 0;
            }
        }
    }
}

static bool run(void *unused)
{
    bool is_near = false;
    prof_error error;

    (void)unused;
    prof_files_time_calls(&disk_since_ns);
    for (prof_capture *capture = todo.claimed; capture != NULL; capture = claim_next(&is_near)) {
        save_capture(capture, true);
        prof_capture_unpin(capture);
    }
    if (todo.saves_incidents) {
        save_incidents();
    }
    if (todo.is_leaving) {
        save_unsettled();
    }
    if (todo.tidies && !prof_directory_tidy(prof_clock_read(CLOCK_REALTIME), &error)) {
        report_failure(NULL, 0, &error);
    }
    return true;
}

static void *run_thread(void *unused)
{
    prof_job_run_here("profiler-save", run, unused);
    is_busy = false;
    return NULL;
}

static void start_thread(void)
{
    prof_error why;

    prof_host_name_functions();
    if (prof_thread_spawn(run_thread, NULL, PROF_JOB_STACK_SIZE)) {
        return;
    }
    if (todo.claimed != NULL) {
        todo.claimed->saver = PROF_SAVED;
    }
    prof_fail(&why, PROF_NO_MEMORY, "the worker could not start a thread to write in");
    report_failure(todo.claimed != NULL ? what_is(todo.claimed) : NULL,
                   todo.claimed != NULL ? prof_handle_id(todo.claimed->handle) : 0, &why);
    prof_capture_unpin(todo.claimed);
    is_busy = false;
}

/* Logs a call on the disk that hangs. While it does, no worker begins to read or write there. */
static void report_slowness(void)
{
    bool is_writing = prof_files_call_hangs(disk_since_ns);
    bool is_slow = is_writing || prof_job_hangs();

    if (atomic_exchange(&told_of_slowness, is_slow) != is_slow && is_slow) {
        prof_log(PROF_LOG_WARNING,
                 "%s: a %s has taken over %d s; nothing is saved or read until it returns",
                 prof_directive_name(PROF_DIRECTIVE_DIRECTORY), is_writing ? "write" : "read",
                 PROF_SLOW_DISK_SECONDS);
    }
}

static bool may_save(void)
{
    return prof_has_directory() && prof_self.slot != NULL && prof_region_is_intact();
}

int64_t prof_saver_sync(void)
{
    if (!may_save()) {
        return PROF_NEVER;
    }
    prof_directory_state *state = &prof_region.header->directory;
    int64_t half_keep = prof_process.config.directory.keep_ns / 2;
    bool is_near = false;
    prof_incident incident;

    report_slowness();
    if (prof_directory_is_slow() || atomic_exchange(&is_busy, true)) {
        return prof_now() + POLL / 10;
    }
    todo = (orders){
        .claimed = claim_next(&is_near),
        .tidies = prof_region_take_turn(&state->tidying_until_ns,
                                        half_keep < TIDY_PERIOD ? half_keep : TIDY_PERIOD),
        .saves_incidents = prof_region_take_turn(&state->incidents_until_ns, RESAVE_PERIOD) &&
                           next_changed_incident(&(uint32_t){0}, &incident) != 0,
    };
    log_failures();
    if (todo.claimed == NULL && !todo.tidies && !todo.saves_incidents) {
        is_busy = false;
        return prof_now() + (is_near ? POLL_SOON : POLL);
    }
    start_thread();
    return prof_now() + POLL_SOON;
}

/* Returns whether it has set `is_busy` by `deadline_ns`. */
static bool await_thread(int64_t deadline_ns)
{
    while (atomic_exchange(&is_busy, true)) {
        if (prof_now() > deadline_ns) {
            return false;
        }
        prof_sleep(PROF_MILLISECOND);
    }
    return true;
}

/* Leaves what the thread has not finished to the other workers, as after a reload. */
static void release_claims(void)
{
    for (uint32_t slot = 0; slot < PROF_CAPTURE_SLOTS; slot++) {
        int32_t claim = prof_self.pid;
        atomic_compare_exchange_strong(&prof_region.captures[slot].saver, &claim, PROF_UNSAVED);
    }
}

void prof_saver_finish(void)
{
    int64_t deadline = prof_now() + PROF_SAVER_PATIENCE_MS * PROF_MILLISECOND;
    bool is_near = false;

    if (!may_save()) {
        return;
    }
    if (prof_directory_is_slow()) {
        release_claims();
        return;
    }
    if (await_thread(deadline)) {
        todo = (orders){
            .claimed = claim_next(&is_near),
            .saves_incidents = true,
            .is_leaving = true,
            .has_turn_to_leave = prof_region_take_turn(
                &prof_region.header->directory.leaving_until_ns, RESAVE_PERIOD),
        };
        start_thread();
    }
    if (await_thread(deadline)) {
        log_failures();
    } else {
        release_claims();
        prof_log(PROF_LOG_WARNING, "%s: this worker exits before its last write has returned",
                 prof_directive_name(PROF_DIRECTIVE_DIRECTORY));
    }
}
