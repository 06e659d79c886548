#include "incidents/recorder.h"

#include <stdio.h>

#include "base/proc.h"
#include "capture/copy.h"
#include "capture/record.h"
#include "capture/segments.h"
#include "host/host.h"
#include "incidents/blame.h"
#include "incidents/held.h"
#include "incidents/level.h"
#include "incidents/raise.h"
#include "profile/load_recent.h"
#include "render/quantity.h"
#include "report/job.h"
#include "store/workers.h"
#include "worker/continuous.h"
#include "worker/engines.h"

#define TICK PROF_SECOND
#define LAST_SECONDS (20 * PROF_SECOND)
#define TIME_BEFORE (60 * PROF_SECOND)
#define SHORTEST_STEP (2 * PROF_SECOND)

/* With less growth, a dead worker's CPU says more than its heap. */
#define CLEAR_GROWTH (INT64_C(16) << 20)

/* The incident that this worker's job describes. */
static struct {
    prof_job job;
    bool is_busy;
    bool is_new; /* so it is logged afterwards */
    prof_incident incident;
    prof_handle segment; /* of cpu: the step to add */
    int64_t before;      /* the usual CPU, or the memory before */
    int64_t after;
} task;

static bool run_task(void *context);

static void start_task(const prof_incident *incident, int64_t before, int64_t after, bool is_new)
{
    prof_error unused;

    task.job = (prof_job){.run = run_task};
    task.incident = *incident;
    task.before = before;
    task.after = after;
    task.is_new = is_new;
    prof_host_name_functions();
    task.is_busy = prof_job_submit(&task.job, &unused);
    if (!task.is_busy && is_new) {
        prof_incident_log(incident->id);
    }
}

/* Returns when to ask again, or 0 if no task is left. */
static int64_t poll_task(void)
{
    prof_error unused;
    int64_t wait_ns;

    if (task.is_busy && prof_job_poll(&task.job, &wait_ns, &unused) && wait_ns > 0) {
        return prof_now() + wait_ns;
    }
    if (task.is_busy && task.is_new) {
        prof_incident_log(task.incident.id);
    }
    task.is_busy = false;
    return 0;
}

/* Adds `segment` to the capture `*id`, which it creates if that is 0. */
static void keep_segment(uint64_t *id, prof_handle handle, const prof_incident *incident)
{
    prof_capture *segment = prof_capture_pin(handle);
    prof_settings settings;

    if (segment != NULL && prof_capture_settings(segment, &settings)) {
        settings.kind = PROF_KIND_INCIDENT;
        prof_capture *into = *id != 0 ? prof_capture_find(*id) : prof_incident_capture(settings, 0);
        if (into != NULL) {
            *id = prof_handle_id(into->handle);
            prof_segment_copy(into, segment, incident->pid, incident->kind == PROF_INCIDENT_DEATH);
        }
        prof_capture_unpin(into);
    }
    prof_capture_unpin(segment);
}

/* Keeps the recording of [from, until) as a capture, and returns its id or 0. */
static uint64_t keep_span(int64_t from_unix_ns, int64_t until_unix_ns,
                          const prof_incident *incident)
{
    prof_buffer segments = {0};
    uint64_t id = 0;

    prof_find_segments(&segments, from_unix_ns, until_unix_ns);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&segments, prof_recent_segment); i++) {
        keep_segment(&id, PROF_ITEMS(&segments, prof_recent_segment)[i].handle, incident);
    }
    prof_buffer_free(&segments);
    return id;
}

static void describe_cpu(prof_incident *incident)
{
    uint64_t *profiles = incident->profiles;
    int64_t calm = incident->started_unix_ns - PROF_SEGMENT;

    if (task.is_new) {
        profiles[PROF_INCIDENT_BASE] = keep_span(calm - TIME_BEFORE, calm, incident);
    }
    keep_segment(&profiles[PROF_INCIDENT_PROFILE], task.segment, incident);

    prof_blame blame = prof_blame_incident(incident);
    size_t length = (size_t)snprintf(
        incident->summary, sizeof(incident->summary), "%.2f cores, where %.2f is usual",
        (double)task.after / PROF_LEVEL_CORE, (double)task.before / PROF_LEVEL_CORE);
    if (blame.total > 0) {
        snprintf(incident->summary + length, sizeof(incident->summary) - length,
                 "; %d%% of the rise in %s", blame.percent, blame.code);
    }
}

/* For a death or a rise of memory. The incident comes with the worker's heap, if that is known. */
static void describe_worker(prof_incident *incident)
{
    uint64_t *profiles = incident->profiles;
    uint64_t heap = profiles[PROF_INCIDENT_PROFILE];
    uint64_t cpu =
        keep_span(incident->last_unix_ns - LAST_SECONDS, incident->last_unix_ns, incident);
    bool shows_heap = heap != 0 && (cpu == 0 || task.after - task.before >= CLEAR_GROWTH);
    prof_buffer text = {0};

    profiles[PROF_INCIDENT_PROFILE] = shows_heap ? heap : cpu;
    profiles[PROF_INCIDENT_OTHER] = shows_heap ? cpu : heap;
    profiles[PROF_INCIDENT_BASE] = shows_heap ? profiles[PROF_INCIDENT_BASE] : 0;

    prof_blame blame = prof_blame_incident(incident);
    if (incident->kind == PROF_INCIDENT_DEATH && profiles[PROF_INCIDENT_BASE] != 0 &&
        blame.total < CLEAR_GROWTH) {
        /* It grew before both snapshots, so only its whole heap shows why. */
        profiles[PROF_INCIDENT_BASE] = 0;
        blame = prof_blame_incident(incident);
    }
    prof_buffer_puts(&text, incident->summary);
    if (task.before > 0 && task.after > 0) {
        prof_buffer_printf(&text, "%sprivate memory %s -> %s", text.length > 0 ? "; " : "",
                           prof_quantity_of(task.before, PROF_UNIT_BYTES).text,
                           prof_quantity_of(task.after, PROF_UNIT_BYTES).text);
    }
    if (blame.total > 0) {
        prof_buffer_printf(
            &text, "; %d%% of %s %s %s", blame.percent,
            prof_quantity_of(blame.total, shows_heap ? PROF_UNIT_BYTES : PROF_UNIT_NANOSECONDS)
                .text,
            !shows_heap                         ? "of CPU in"
            : profiles[PROF_INCIDENT_BASE] != 0 ? "more heap from"
                                                : "of heap from",
            blame.code);
    }
    snprintf(incident->summary, sizeof(incident->summary), "%s", prof_buffer_text(&text));
    prof_buffer_free(&text);
}

static bool run_task(void *context)
{
    (void)context;
    (task.incident.kind == PROF_INCIDENT_CPU ? describe_cpu : describe_worker)(&task.incident);
    prof_incident_describe(&task.incident);
    return true;
}

/* The first worker of each configuration records it. */
static void record_configuration(void)
{
    prof_region_header *header = prof_region.header;
    int64_t last = header->recorded_configuration_ns;

    if (last >= prof_process.configured_ns ||
        !atomic_compare_exchange_strong(&header->recorded_configuration_ns, &last,
                                        prof_process.configured_ns)) {
        return;
    }
    int64_t took = prof_clock_read(CLOCK_REALTIME) - prof_process.config.read_unix_ns;
    int64_t rss = prof_process.host.master != 0 ? prof_proc_rss(prof_process.host.master) : -1;
    int64_t rss_before = atomic_exchange(&header->master_rss, rss);
    prof_incident incident = prof_incident_since(
        last == 0 ? PROF_INCIDENT_START : PROF_INCIDENT_RELOAD, prof_now() - (took > 0 ? took : 0));
    char *summary = incident.summary;

    if (last == 0 || rss <= 0 || rss_before <= 0) {
        snprintf(summary, sizeof(incident.summary), "%s", prof_process.host.software);
    } else {
        snprintf(summary, sizeof(incident.summary), "the master's RSS %s -> %s",
                 prof_quantity_of(rss_before, PROF_UNIT_BYTES).text,
                 prof_quantity_of(rss, PROF_UNIT_BYTES).text);
    }
    if (prof_process.config.stall_ns > 0 || prof_process.config.directory.path != NULL) {
        prof_host_name_functions(); /* a stalled or exiting worker cannot; all share the names */
    }
    if (prof_incident_raise(&incident)) {
        prof_incident_log(incident.id);
    }
}

static void raise_for_worker(prof_incident *incident, int64_t before, int64_t after)
{
    uint64_t *profiles = incident->profiles;

    incident->duration_ns = 0;
    if (!prof_incident_raise(incident)) {
        return;
    }
    if (prof_process.config.continuous == 0) {
        prof_incident_log(incident->id);
        return;
    }
    prof_held_keep(incident->pid, &profiles[PROF_INCIDENT_PROFILE], &profiles[PROF_INCIDENT_BASE]);
    start_task(incident, before, after, true);
}

static void record_deaths(void)
{
    prof_death death;

    while (!task.is_busy && prof_workers_take_death(&death)) {
        prof_incident incident = prof_incident_since(PROF_INCIDENT_DEATH, prof_now());

        incident.pid = death.pid;
        snprintf(incident.summary, sizeof(incident.summary), "did not exit cleanly");
        raise_for_worker(&incident, death.first_memory, death.memory);
    }
}

static void judge_memory(void)
{
    prof_level *level = &prof_region.header->memory_level;
    prof_incident incident = prof_incident_since(PROF_INCIDENT_MEMORY, prof_now());
    int64_t largest = 0;

    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        int64_t memory = prof_region.workers[i].memory;
        if (prof_workers_pid(i) != 0 && memory > largest) {
            largest = memory;
            incident.pid = prof_workers_pid(i);
        }
    }
    if (largest > 0 &&
        prof_level_judge_memory(level, (uint32_t)(largest / PROF_LEVEL_MEMORY_UNIT))) {
        raise_for_worker(&incident, (int64_t)(uint32_t)level->usual * PROF_LEVEL_MEMORY_UNIT,
                         largest);
    }
}

/* Returns the oldest segment that has ended and has not been judged, pinned, or NULL. */
static prof_capture *next_segment(void)
{
    prof_handle next = 0;

    for (uint32_t slot = PROF_SLOTS_WITH_OWN_PIN; slot < PROF_CAPTURE_SLOTS; slot++) {
        prof_handle handle = prof_slot_handle(slot);
        const prof_capture *capture = &prof_region.captures[slot];

        if (handle > prof_region.header->judged_segment && (next == 0 || handle < next) &&
            capture->settings.kind == PROF_KIND_SEGMENT && capture->is_in_totals) {
            next = handle;
        }
    }
    return prof_capture_pin(next);
}

/* `context` is the length of the step that is added to the rise, or NULL if that is over. */
static void extend_rise(prof_incident *incident, const void *context)
{
    incident->is_open = context != NULL;
    incident->duration_ns += context != NULL ? *(const int64_t *)context : 0;
    incident->last_unix_ns = incident->started_unix_ns + incident->duration_ns;
}

static void end_rise(prof_level *level)
{
    if (level->incident != 0) {
        prof_incident_change(level->incident, extend_rise, NULL);
        level->incident = 0;
    }
}

static void judge_cpu(prof_capture *segment, int64_t length)
{
    prof_level *level = &prof_region.header->cpu_level;
    int64_t cpu = prof_segment_cpu(segment);
    prof_rise rise = prof_level_judge_cpu(level, (uint32_t)(cpu / (length / PROF_LEVEL_CORE)));
    prof_incident incident = {.kind = PROF_INCIDENT_CPU,
                              .count = 1,
                              .started_unix_ns = segment->started_unix_ns & (PROF_FOR_EVER - 1)};

    if (rise == PROF_RISE_BEGINS) {
        extend_rise(&incident, &length);
        level->incident = prof_incident_raise(&incident) ? incident.id : 0;
        level->rise_cpu_ns = 0;
    } else if (rise == PROF_RISE_GOES_ON) {
        prof_incident_change(level->incident, extend_rise, &length);
    } else {
        end_rise(level);
    }
    if (prof_incident_find(level->incident, &incident) && incident.duration_ns >= SHORTEST_STEP) {
        level->rise_cpu_ns += (uint64_t)cpu;
        task.segment = segment->handle;
        start_task(&incident, (uint32_t)level->usual,
                   (int64_t)(level->rise_cpu_ns / (incident.duration_ns / PROF_LEVEL_CORE)),
                   rise == PROF_RISE_BEGINS);
    }
}

/* One worker does this each second. It starts at most one task. */
static void take_turn(void)
{
    prof_region_header *header = prof_region.header;
    prof_capture *segment = next_segment();

    if (segment != NULL) {
        int64_t length = prof_capture_elapsed(segment);

        header->judged_segment = segment->handle;
        if (length >= SHORTEST_STEP) {
            judge_cpu(segment, length);
        }
        prof_capture_unpin(segment);
    } else if (!prof_continuous_is_wanted(PROF_EVENT_CPU)) {
        end_rise(&header->cpu_level);
    }
    if (!task.is_busy && header->continuous != 0 &&
        prof_region_take_turn(&header->judging_memory_until_ns, PROF_SEGMENT)) {
        judge_memory();
    }
}

static void measure_self(void)
{
    int64_t memory = prof_proc_private_memory(0);

    if (memory > 0) {
        /* The snapshot comes first: another worker that sees a rise keeps it at once. */
        prof_held_update(memory);
        prof_self.slot->memory = memory;
        if (prof_self.slot->first_memory == 0) {
            prof_self.slot->first_memory = memory;
        }
    }
}

int64_t prof_recorder_sync(void)
{
    static int64_t next_tick_ns;
    bool is_first = next_tick_ns == 0;

    if (prof_self.slot == NULL || !prof_region_is_intact()) {
        return PROF_NEVER;
    }
    bool is_recording = prof_region.header->continuous != 0;
    bool ticks = is_recording || prof_process.config.stall_ns > 0;
    bool is_tick = is_first || prof_now() >= next_tick_ns;

    record_configuration();
    poll_task();
    if (is_tick) {
        next_tick_ns = prof_now() + TICK;
    }
    if (is_tick && is_recording) {
        measure_self();
    }
    bool has_turn = is_tick && !task.is_busy &&
                    prof_region_take_turn(&prof_region.header->judging_until_ns, TICK / 2);

    /* A new worker is often the replacement of a dead one. */
    if (is_first || has_turn) {
        prof_workers_reap_gone();
    }
    record_deaths();
    if (has_turn && !task.is_busy) {
        prof_held_sweep();
        take_turn();
    }
    int64_t next = poll_task();
    return next != 0 ? next : ticks ? next_tick_ns : PROF_NEVER;
}
