#include "incidents/stall_record.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "capture/participants.h"
#include "capture/record.h"
#include "context/labels.h"
#include "context/threads.h"
#include "engines/wait/sampler.h"
#include "host/host.h"
#include "incidents/blame.h"
#include "incidents/raise.h"
#include "render/quantity.h"
#include "report/job.h"
#include "sampling/signals.h"
#include "store/names.h"
#include "store/workers.h"
#include "worker/start.h"

#define PERIOD (10 * PROF_MILLISECOND)
#define LONGEST_RECORDING (30 * PROF_SECOND)
#define UPDATE_PERIOD (100 * PROF_MILLISECOND)

/* A stall is listed once so much of it has been sampled, or else after PATIENCE. */
#define ENOUGH (3 * PERIOD)
#define PATIENCE PROF_SECOND

/* A repeat is folded if it comes this soon after the last. */
#define REPEAT_TIME (300 * PROF_SECOND)
#define SPINNING_CAUSE 2
#define CAUSE_DEPTH 12
#define MOST_TO_NAME 16

enum {
    WAITING,
    SPINNING,
    SIDES,
};

struct prof_stall {
    size_t index;
    prof_serving_thread thread;
    int64_t since_ns;
    int64_t sampled_from_ns;
    int64_t looked_ns;
    int64_t updated_ns;
    int64_t next_naming_ns;
    prof_capture *captures[SIDES]; /* pinned, or NULL */
    int timer;
    uint64_t incident; /* its own, or the one that it is folded into; 0 until it is listed */
    bool is_folded;
};

typedef struct {
    int64_t total;
    int64_t largest;
    prof_ref sample; /* the largest */
} weights;

/* The incidents whose summaries are due. The job works on the first. */
static struct {
    uint64_t id;
    bool is_new;
} to_name[MOST_TO_NAME];
static size_t to_name_count;

static bool weigh_sample(void *context, const prof_record *record)
{
    weights *sum = context;
    int64_t value = record->values[PROF_SAMPLE_VALUE];

    if (value > 0 && value <= LONGEST_RECORDING * 2) {
        sum->total += value;
        sum->sample = value > sum->largest ? record->ref : sum->sample;
        sum->largest = value > sum->largest ? value : sum->largest;
    }
    return true;
}

static weights weigh(const prof_capture *capture)
{
    weights sum = {0};

    if (capture != NULL) {
        prof_table_each(&capture->table, PROF_RECORD_SAMPLE, weigh_sample, &sum);
    }
    return sum;
}

/* Writes the summary of a stall from its captures, and puts the heavier one first. */
static bool summarize(void *id)
{
    prof_incident incident;
    int64_t totals[2];
    bool spins[2];
    int64_t span = 0;

    if (!prof_incident_find(*(const uint64_t *)id, &incident)) {
        return true;
    }
    uint64_t ids[] = {incident.profiles[PROF_INCIDENT_PROFILE],
                      incident.profiles[PROF_INCIDENT_OTHER]};
    for (size_t i = 0; i < 2; i++) {
        prof_capture *capture = prof_capture_find(ids[i]);
        int64_t elapsed = capture != NULL ? prof_capture_elapsed(capture) : 0;

        totals[i] = weigh(capture).total;
        spins[i] = capture != NULL && capture->settings.event == PROF_EVENT_CPU;
        span = elapsed > span ? elapsed : span;
        prof_capture_unpin(capture);
    }
    size_t first = totals[1] > totals[0];
    incident.profiles[PROF_INCIDENT_PROFILE] = ids[first];
    incident.profiles[PROF_INCIDENT_OTHER] = ids[!first];

    prof_blame blame = prof_blame_incident(&incident);
    if (blame.total > 0) {
        double share = blame.percent * (double)totals[first] / (double)(span > 0 ? span : 1);
        int length = snprintf(incident.summary, sizeof(incident.summary), "%s%s",
                              spins[first] ? "spinning in " : "", blame.code);

        if (share < 75 && span >= 20 * PERIOD) {
            snprintf(incident.summary + length, sizeof(incident.summary) - (size_t)length,
                     ", for %.0f%% of the time sampled", share);
        }
        prof_incident_describe(&incident);
    }
    return true;
}

static void ask_for_summary(uint64_t id, bool is_new)
{
    for (size_t i = 1; i < to_name_count; i++) {
        if (to_name[i].id == id) {
            return;
        }
    }
    if (to_name_count < MOST_TO_NAME) {
        to_name[to_name_count].id = id;
        to_name[to_name_count++].is_new = is_new;
    } else if (is_new) {
        prof_incident_log(id);
    }
}

int64_t prof_stalls_name(void)
{
    static prof_job job = {.run = summarize, .context = &to_name[0].id};
    static bool is_submitted;
    prof_error unused;
    int64_t wait_ns;

    while (to_name_count > 0) {
        is_submitted = is_submitted || prof_job_submit(&job, &unused);
        if (is_submitted && prof_job_poll(&job, &wait_ns, &unused) && wait_ns > 0) {
            return prof_now() + wait_ns;
        }
        is_submitted = false;
        if (to_name[0].is_new) {
            prof_incident_log(to_name[0].id);
        }
        memmove(to_name, to_name + 1, --to_name_count * sizeof(*to_name));
    }
    return PROF_NEVER;
}

static bool open_side(prof_stall *stall, int side)
{
    /* When a backend hangs, hundreds of threads ask for room at once. */
    static int64_t no_room_until_ns;
    prof_settings settings = {.event = side == WAITING ? PROF_EVENT_BLOCK : PROF_EVENT_CPU,
                              .engine = side == WAITING ? PROF_ENGINE_WAIT : PROF_ENGINE_TIMER,
                              .kind = PROF_KIND_INCIDENT,
                              .period = PERIOD};
    int64_t left = stall->sampled_from_ns + LONGEST_RECORDING - prof_now();
    char note[128];

    if (stall->captures[side] != NULL || left <= 0 || prof_now() < no_room_until_ns) {
        return stall->captures[side] != NULL && left > 0;
    }
    if ((stall->captures[side] = prof_incident_capture(settings, left)) == NULL) {
        no_room_until_ns = prof_now() + UPDATE_PERIOD;
        return false;
    }
    snprintf(note, sizeof(note), "One thread in a stall, which had lasted %s when this began.",
             prof_time_of(prof_now() - stall->since_ns).text);
    prof_record_note(stall->captures[side], note);
    prof_participant_add(stall->captures[side], prof_self.pid, PROF_PARTICIPANT_FINISHED);
    if (side == SPINNING && prof_signal_number() != 0) {
        stall->timer = prof_signal_timer_start(prof_signal_number(), stall->thread.id,
                                               stall->captures[side]->handle, PERIOD / 2, PERIOD);
    }
    return true;
}

/* Stops sampling, and drops the captures that are empty or not `wanted`. */
static void close_sides(prof_stall *stall, bool wanted)
{
    prof_signal_timer_delete(stall->timer);
    stall->timer = PROF_NO_TIMER;
    for (int side = 0; side < SIDES; side++) {
        prof_capture *capture = stall->captures[side];

        if (capture != NULL && capture->stop_ns > prof_now()) {
            capture->stop_ns = prof_now(); /* no worker has a session that must be woken */
        }
        if (capture != NULL && (!wanted || weigh(capture).total == 0)) {
            prof_slot_drop(capture->handle);
        }
        prof_capture_unpin(capture);
        stall->captures[side] = NULL;
    }
    prof_slots_collect();
}

/* Returns NULL if waits cannot be sampled here, as under a seccomp filter that forbids it. */
static prof_wait_sampler *get_sampler(void)
{
    static prof_wait_sampler *sampler;
    static bool has_tried;
    prof_settings settings = {.event = PROF_EVENT_BLOCK, .engine = PROF_ENGINE_WAIT};
    prof_error error;

    if (!has_tried && prof_engine_accepts(settings, &error)) {
        sampler = prof_wait_sampler_create(false);
    } else if (!has_tried) {
        prof_log(PROF_LOG_WARNING, "blocked stalls have no stack: %s", error.message);
    }
    has_tried = true;
    return sampler;
}

static void look(prof_stall *stall, int64_t elapsed_ns)
{
    bool is_first = stall->captures[WAITING] == NULL;
    int64_t before = weigh(stall->captures[WAITING]).total;

    if (!open_side(stall, WAITING)) {
        return;
    }
    if (get_sampler() != NULL) {
        prof_wait_sampler_run_one(get_sampler(), stall->captures[WAITING], stall->index, elapsed_ns,
                                  is_first);
    }
    if (weigh(stall->captures[WAITING]).total == before) {
        open_side(stall, SPINNING);
    }
}

/*
 * Hashes the stack of a wait, up to the first script frame. With the location, that tells whether a
 * stall is a repeat; a stall on the CPU has only the location.
 */
static uint64_t hash_wait(const prof_frame *frames, size_t depth)
{
    prof_record script;
    uint64_t hash = 0;

    for (size_t i = 0; i < depth && i < CAUSE_DEPTH; i++) {
        if (prof_frame_kind_of(frames[i]) != PROF_SCRIPT_FRAME) {
            hash = prof_hash_word(hash, frames[i]);
        } else if (prof_record_read(prof_frame_function(frames[i]), PROF_RECORD_SCRIPT, &script)) {
            hash = prof_hash_bytes(hash, script.key, script.key_size);
            if (prof_frame_line(frames[i]) != 0) {
                break;
            }
        }
    }
    return hash;
}

static void name_label(char *out, size_t size, uint32_t id)
{
    char text[PROF_MAX_NAME + 1];

    snprintf(out, size, "%.*s", (int)size - 1, id != 0 && prof_names_read(id, text) ? text : "");
}

/* Describes what has been sampled so far, without naming any address. */
static prof_incident draft(const prof_stall *stall)
{
    prof_incident incident = prof_incident_since(PROF_INCIDENT_STALL, stall->since_ns);
    weights waiting = weigh(stall->captures[WAITING]);
    weights spinning = weigh(stall->captures[SPINNING]);
    bool waits = waiting.total > spinning.total;
    prof_frame frames[PROF_MAX_DEPTH];
    /* An event loop's own label is that of the last request that entered a location. */
    prof_observation seen = {.label =
                                 prof_process.host.has_event_loop ? 0 : stall->thread.work.label};
    prof_tags tags;
    bool has_stack = prof_record_recall((waits ? waiting : spinning).sample, frames, &tags, &seen);

    incident.pid = prof_self.pid;
    incident.is_open = true;
    incident.cause = !has_stack ? 0 : waits ? hash_wait(frames, seen.depth) | 1 : SPINNING_CAUSE;
    name_label(incident.server, sizeof(incident.server), prof_label_server(seen.label));
    name_label(incident.location, sizeof(incident.location), prof_label_location(seen.label));
    snprintf(incident.summary, sizeof(incident.summary), "%s",
             has_stack ? (waits ? "blocked" : "spinning")
             : stall->captures[WAITING] == NULL && stall->looked_ns != 0
                 ? "no stack: there was no room for its profile"
                 : "no stack: it ended as sampling began, or the worker was not running");
    return incident;
}

/*
 * Returns the newest stall that `incident` repeats, or 0. One that lasts over twice as long is no
 * mere repeat, and one without a stack repeats any of its location.
 */
static uint64_t find_original(const prof_incident *incident)
{
    prof_incident each;
    uint64_t newest = 0;

    for (uint32_t at = 0; prof_incidents_next(&at, &each);) {
        if (each.kind == PROF_INCIDENT_STALL && each.id > newest &&
            each.id >= prof_region.header->first_id &&
            (incident->cause == 0 || each.cause == incident->cause) &&
            each.last_unix_ns > incident->last_unix_ns - REPEAT_TIME &&
            (each.is_open || incident->duration_ns <= 2 * each.duration_ns) &&
            strcmp(each.server, incident->server) == 0 &&
            strcmp(each.location, incident->location) == 0) {
            newest = each.id;
        }
    }
    return newest;
}

typedef struct {
    const prof_stall *stall;
    int64_t until_ns;
    bool is_over;
} progress;

static void advance(prof_incident *incident, const void *context)
{
    const progress *now = context;
    uint64_t *first = &incident->profiles[PROF_INCIDENT_PROFILE];
    uint64_t *other = &incident->profiles[PROF_INCIDENT_OTHER];
    uint64_t ids[SIDES] = {0};
    int64_t totals[SIDES];

    for (int side = 0; side < SIDES; side++) {
        if ((totals[side] = weigh(now->stall->captures[side]).total) > 0) {
            ids[side] = prof_handle_id(now->stall->captures[side]->handle);
        }
    }
    int heavier = totals[SPINNING] >= totals[WAITING] ? SPINNING : WAITING;
    *first = ids[heavier];
    *other = ids[!heavier];
    incident->is_open = !now->is_over;
    incident->duration_ns = now->until_ns - now->stall->since_ns;
    if (incident->last_unix_ns < incident->started_unix_ns + incident->duration_ns) {
        incident->last_unix_ns = incident->started_unix_ns + incident->duration_ns;
    }
}

static void list(prof_stall *stall, int64_t until_ns)
{
    prof_incident incident = draft(stall);

    incident.last_unix_ns = incident.started_unix_ns;
    advance(&incident, &(progress){stall, until_ns, false});
    stall->incident = find_original(&incident);
    stall->is_folded = stall->incident != 0;
    stall->updated_ns = prof_now();
    if (stall->is_folded) {
        prof_incident_fold(stall->incident, 1);
        close_sides(stall, false);
        return;
    }
    prof_incident_add(&incident);
    stall->incident = incident.id;
    stall->next_naming_ns = prof_now() + PROF_SECOND;
    ask_for_summary(incident.id, true);
}

prof_stall *prof_stall_begin(size_t index, int64_t since_ns)
{
    prof_stall *stall = prof_alloc(1, sizeof(*stall));

    if (stall != NULL) {
        *stall = (prof_stall){.index = index,
                              .since_ns = since_ns,
                              .sampled_from_ns = prof_now(),
                              .timer = PROF_NO_TIMER};
        prof_serving_read(index, &stall->thread);
        prof_incident_count(PROF_INCIDENT_STALL);
    }
    return stall;
}

/* A repeat that outgrows its original is sampled again, to be listed by itself. */
static void follow_repeat(prof_stall *stall, int64_t now)
{
    prof_incident original;

    if (prof_incident_find(stall->incident, &original) &&
        (original.is_open || now - stall->since_ns <= 2 * original.duration_ns + UPDATE_PERIOD)) {
        return;
    }
    prof_incident_fold(stall->incident, -1);
    stall->incident = 0;
    stall->is_folded = false;
    stall->sampled_from_ns = now;
    stall->looked_ns = 0;
}

int64_t prof_stall_sample(prof_stall *stall)
{
    int64_t now = prof_now();
    bool is_update = now >= stall->updated_ns + (stall->is_folded ? PROF_SECOND : UPDATE_PERIOD);

    stall->updated_ns = is_update ? now : stall->updated_ns;
    if (stall->is_folded && is_update) {
        follow_repeat(stall, now);
    }
    if (stall->is_folded) {
        return now + UPDATE_PERIOD;
    }
    if (now < stall->looked_ns + PERIOD / 2) {
        return stall->looked_ns + PERIOD;
    }
    /* A late round says nothing about the time between. */
    int64_t elapsed = now - stall->looked_ns;
    look(stall, stall->looked_ns == 0 ? PERIOD / 2 : elapsed < 20 * PERIOD ? elapsed : PERIOD);
    stall->looked_ns = now;

    if (stall->incident == 0) {
        if (weigh(stall->captures[WAITING]).total + weigh(stall->captures[SPINNING]).total >=
                ENOUGH ||
            now >= stall->sampled_from_ns + PATIENCE) {
            list(stall, now);
        }
    } else if (is_update) {
        prof_incident_change(stall->incident, advance, &(progress){stall, now, false});
        if (now >= stall->next_naming_ns && now < stall->sampled_from_ns + LONGEST_RECORDING) {
            stall->next_naming_ns = now + (now - stall->sampled_from_ns);
            ask_for_summary(stall->incident, false);
        }
    }
    return now + (now < stall->sampled_from_ns + LONGEST_RECORDING ? PERIOD : UPDATE_PERIOD);
}

void prof_stall_end(prof_stall *stall, int64_t until_ns)
{
    if (stall == NULL) {
        return;
    }
    prof_signal_timer_delete(stall->timer);
    stall->timer = PROF_NO_TIMER;
    if (stall->incident == 0) {
        /* The timer outlives the stall by a moment, so a stray sample or two may be of other work.
         */
        if (weigh(stall->captures[SPINNING]).total > weigh(stall->captures[WAITING]).total &&
            weigh(stall->captures[SPINNING]).total < ENOUGH) {
            close_sides(stall, false);
            stall->looked_ns = 0;
        }
        list(stall, until_ns);
    }
    if (stall->is_folded) {
        prof_incident_fold(stall->incident, 0);
    } else {
        prof_incident_change(stall->incident, advance, &(progress){stall, until_ns, true});
        close_sides(stall, true);
        ask_for_summary(stall->incident, false);
    }
    prof_free(stall);
}
