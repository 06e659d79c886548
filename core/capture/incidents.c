#include "capture/incidents.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "store/workers.h"

/* How often to yield to a cell's writer before passing the cell over. */
#define PATIENCE 100
#define VERSION (UINT64_C(1) << 32)
#define LATEST_TIME (INT64_C(1) << 62)

const char *const prof_incident_kind_names[PROF_INCIDENT_KIND_END] = {
    [PROF_INCIDENT_STALL] = "stall",   [PROF_INCIDENT_CPU] = "cpu",
    [PROF_INCIDENT_MEMORY] = "memory", [PROF_INCIDENT_DEATH] = "death",
    [PROF_INCIDENT_RELOAD] = "reload", [PROF_INCIDENT_START] = "start",
};

static uint32_t span(void)
{
    uint32_t used = prof_region.header->incident_cells_used;
    return used < prof_region.incident_capacity ? used : prof_region.incident_capacity;
}

static pid_t writer_of(uint64_t tag)
{
    return (pid_t)(uint32_t)tag;
}

static bool is_sound(prof_incident *incident)
{
    incident->server[sizeof(incident->server) - 1] = '\0';
    incident->location[sizeof(incident->location) - 1] = '\0';
    incident->summary[sizeof(incident->summary) - 1] = '\0';
    return incident->id != 0 && incident->kind < PROF_INCIDENT_KIND_END &&
           incident->started_unix_ns >= 0 && incident->started_unix_ns < LATEST_TIME &&
           incident->last_unix_ns >= 0 && incident->last_unix_ns < LATEST_TIME &&
           incident->duration_ns >= 0 && incident->duration_ns <= PROF_MAX_AMOUNT;
}

/* Copies `cell` to `incident`, which has the id 0 if the cell is free. False if it stays busy. */
static bool read_cell(prof_incident_cell *cell, prof_incident *incident, uint64_t *tag)
{
    for (int i = 0; i < PATIENCE; i++) {
        *tag = cell->tag;
        *incident = cell->incident;
        atomic_thread_fence(memory_order_acquire);
        bool is_torn = writer_of(*tag) != 0;
        if ((!is_torn || !prof_worker_is_alive(writer_of(*tag))) && cell->tag == *tag) {
            incident->id = !is_torn && is_sound(incident) ? incident->id : 0;
            return true;
        }
        syscall(SYS_sched_yield);
    }
    return false;
}

/* Writes `incident` to `cell`, unless that has changed since it had `tag`. */
static bool write_cell(prof_incident_cell *cell, const prof_incident *incident, uint64_t tag)
{
    uint64_t next = tag / VERSION * VERSION + VERSION;

    if (!atomic_compare_exchange_strong(&cell->tag, &tag, next | (uint32_t)prof_self.pid)) {
        return false;
    }
    cell->incident = *incident;
    cell->tag = next;
    return true;
}

static bool read_next(uint32_t *cursor, prof_incident *incident, uint64_t *tag)
{
    while (*cursor < span()) {
        if (read_cell(&prof_region.incidents[(*cursor)++], incident, tag) && incident->id != 0) {
            return true;
        }
    }
    return false;
}

bool prof_incidents_next(uint32_t *cursor, prof_incident *incident)
{
    uint64_t tag;
    bool is_found = read_next(cursor, incident, &tag);

    /* A stall ends with its worker at the latest. */
    if (is_found && incident->is_open && incident->kind == PROF_INCIDENT_STALL) {
        incident->is_open = prof_worker_is_alive(incident->pid);
    }
    return is_found;
}

bool prof_incident_find(uint64_t id, prof_incident *incident)
{
    for (uint32_t at = 0; prof_incidents_next(&at, incident);) {
        if (incident->id == id) {
            return true;
        }
    }
    return false;
}

typedef struct {
    uint32_t count;
    uint32_t index;
    uint64_t tag;
    int64_t last_unix_ns;
} oldest_of_kind;

/* Chooses the cell for a new incident: a free one, or the one to drop. */
static oldest_of_kind choose_cell(void)
{
    oldest_of_kind oldest[PROF_INCIDENT_KIND_END] = {0};
    oldest_of_kind *most = oldest;
    prof_incident each;
    uint64_t tag;

    for (uint32_t i = 0; i < prof_region.incident_capacity; i++) {
        if (!read_cell(&prof_region.incidents[i], &each, &tag)) {
            continue;
        }
        if (each.id == 0) {
            return (oldest_of_kind){.index = i, .tag = tag};
        }
        oldest_of_kind *kind = &oldest[each.kind];
        if (kind->count++ == 0 || each.last_unix_ns < kind->last_unix_ns) {
            *kind = (oldest_of_kind){kind->count, i, tag, each.last_unix_ns};
        }
        most = kind->count > most->count ? kind : most;
    }
    return *most;
}

void prof_incident_add(prof_incident *incident)
{
    _Atomic uint32_t *used = &prof_region.header->incident_cells_used;
    prof_incident known;

    if (incident->id == 0) {
        incident->id = atomic_fetch_add(&prof_region.header->next_id, 1);
    } else if (prof_incident_find(incident->id, &known)) {
        return;
    }
    for (int i = 0; i < PATIENCE; i++) {
        oldest_of_kind chosen = choose_cell();
        uint32_t seen = *used;

        while (seen <= chosen.index &&
               !atomic_compare_exchange_weak(used, &seen, chosen.index + 1)) {
        }
        if (write_cell(&prof_region.incidents[chosen.index], incident, chosen.tag)) {
            return;
        }
    }
}

bool prof_incident_change(uint64_t id, void (*change)(prof_incident *incident, const void *context),
                          const void *context)
{
    prof_incident incident;
    uint64_t tag;

    for (uint32_t at = 0, tries = 0; tries < PATIENCE && read_next(&at, &incident, &tag);) {
        if (incident.id != id) {
            continue;
        }
        change(&incident, context);
        incident.revision++;
        if (write_cell(&prof_region.incidents[--at], &incident, tag)) {
            return true;
        }
        tries++;
    }
    return false;
}
