#include "store/workers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"

#define REAP_EVERY 64

prof_worker_self prof_self;
uint32_t prof_configuration_stamp;

uint32_t prof_workers_span(void)
{
    uint32_t used = prof_region.header->worker_slots_used;
    return used < prof_region.worker_capacity ? used : prof_region.worker_capacity;
}

static pid_t pid_of(uint64_t owner)
{
    return (pid_t)owner > 0 ? (pid_t)owner : 0;
}

pid_t prof_workers_pid(uint32_t index)
{
    return pid_of(prof_region.workers[index].owner);
}

/* A process, as a slot's owner, or 0 if /proc does not show it. A `pid` of 0 is this process. */
static uint64_t identify(pid_t pid, bool *is_zombie)
{
    char stat[512];

    prof_proc_read(pid, 0, "stat", stat, sizeof(stat));
    const char *started = prof_proc_stat_field(stat, PROF_PROC_START_TIME);

    *is_zombie = *prof_proc_stat_field(stat, PROF_PROC_STATE) == 'Z';
    return *started != '\0'
               ? (uint64_t)strtoll(started, NULL, 10) << 32 | (uint32_t)strtoll(stat, NULL, 10)
               : 0;
}

/* When in doubt it is alive: that only delays the reuse of memory. */
static bool is_alive(const prof_worker_slot *slot, uint64_t owner)
{
    pid_t pid = pid_of(owner);
    bool is_zombie; /* httpd takes up to a second to collect a child that was killed */

    if (pid == prof_self.pid) {
        return slot == prof_self.slot;
    }
    pid_t group = getpgid(pid);
    if (group < 0) {
        return errno != ESRCH;
    }
    uint64_t now = identify(pid, &is_zombie);
    pid_t registered = slot->group;
    return !is_zombie &&
           (now != 0 && owner >> 32 != 0 ? now == owner
                                         : registered == 0 || group == registered || group == pid);
}

static void report_death(pid_t pid, int64_t first_memory, int64_t memory)
{
    for (size_t i = 0; i < PROF_MAX_DEATHS; i++) {
        prof_death *death = &prof_region.header->deaths[i];
        int32_t nobody = 0;

        if (atomic_compare_exchange_strong(&death->pid, &nobody, -1)) {
            death->first_memory = first_memory;
            death->memory = memory;
            death->pid = pid;
            prof_region_announce();
            return;
        }
    }
    atomic_fetch_add(&prof_region.header->statistics.incidents[PROF_INCIDENT_DEATH], 1);
}

bool prof_workers_take_death(prof_death *taken)
{
    for (size_t i = 0; i < PROF_MAX_DEATHS; i++) {
        prof_death *death = &prof_region.header->deaths[i];
        int32_t pid = death->pid;

        *taken = (prof_death){pid, death->first_memory & (PROF_MAX_AMOUNT - 1),
                              death->memory & (PROF_MAX_AMOUNT - 1)};
        if (pid > 0 && atomic_compare_exchange_strong(&death->pid, &pid, 0)) {
            return true;
        }
    }
    return false;
}

static void release(prof_worker_slot *slot, uint64_t owner)
{
    bool has_died = !slot->is_exiting;
    int64_t first_memory = slot->first_memory;
    int64_t memory = slot->memory;

    if (has_died) {
        prof_region.header->last_death_ns = prof_now();
    }
    if (atomic_compare_exchange_strong(&slot->owner, &owner, 0) && has_died) {
        report_death(pid_of(owner), first_memory, memory);
    }
}

void prof_workers_reap_gone(void)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        uint64_t owner = prof_region.workers[i].owner;
        if (pid_of(owner) != 0 && getpgid(pid_of(owner)) < 0 && errno == ESRCH) {
            release(&prof_region.workers[i], owner);
        }
    }
}

void prof_workers_reap(void)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        uint64_t owner = prof_region.workers[i].owner;
        if (pid_of(owner) != 0 && !is_alive(&prof_region.workers[i], owner)) {
            release(&prof_region.workers[i], owner);
        }
    }
}

bool prof_worker_is_alive(pid_t pid)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span && pid > 0; i++) {
        uint64_t owner = prof_region.workers[i].owner;
        if (pid_of(owner) == pid) {
            return is_alive(&prof_region.workers[i], owner);
        }
    }
    return false;
}

size_t prof_workers_old_configurations(uint32_t *numbers)
{
    uint32_t newest = prof_newest_configuration();
    size_t count = 0;

    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        const prof_worker_slot *slot = &prof_region.workers[i];
        uint64_t owner = slot->owner;
        size_t known = 0;

        numbers[count] = slot->configuration;
        while (numbers[known] != numbers[count]) {
            known++;
        }
        count += known == count && numbers[count] != newest && pid_of(owner) != 0 &&
                 is_alive(slot, owner);
    }
    return count;
}

/*
 * Takes the newest configuration's number, or the next if this worker's is another. It ends only
 * when the slot has shown the number while it was the newest, so that no sweep of names misses it.
 */
static void take_configuration(prof_worker_slot *slot)
{
    _Atomic uint64_t *newest = &prof_region.header->configuration;
    uint64_t seen = *newest;

    for (int attempt = 0; attempt < 64; attempt++) {
        bool is_own = seen != 0 && seen >> 32 == prof_configuration_stamp;

        slot->configuration = prof_self.configuration = (uint32_t)seen + !is_own;
        if (atomic_compare_exchange_strong(newest, &seen,
                                           (uint64_t)prof_configuration_stamp << 32 |
                                               prof_self.configuration)) {
            return;
        }
    }
}

/* They are few and hold nothing, so a pid in the server's process group is proof enough. */
static bool still_waits(pid_t pid)
{
    pid_t group = pid > 0 ? getpgid(pid) : -1;
    return group > 0 && (group == getpgrp() || group == pid);
}

/* The list has no holes: an entry is 0 only until its first use, and -1 when it is given up. */
pid_t prof_workers_next_waiting(uint32_t *cursor)
{
    while (*cursor < prof_region.waiting_capacity && prof_region.waiting[*cursor] != 0) {
        _Atomic int32_t *entry = &prof_region.waiting[(*cursor)++];
        int32_t pid = *entry;

        if (still_waits(pid)) {
            return pid;
        }
        atomic_compare_exchange_strong(entry, &pid, -1);
    }
    return 0;
}

static void set_waiting(bool waits)
{
    _Atomic int32_t *entries = prof_region.waiting;

    for (uint32_t i = 0; i < prof_region.waiting_capacity && entries[i] != 0; i++) {
        if (entries[i] == prof_self.pid) {
            entries[i] = waits ? prof_self.pid : -1;
            return;
        }
    }
    for (uint32_t i = 0; waits && i < prof_region.waiting_capacity; i++) {
        int32_t pid = entries[i];
        if (!still_waits(pid) && atomic_compare_exchange_strong(&entries[i], &pid, prof_self.pid)) {
            return;
        }
    }
}

static bool take_free_slot(uint64_t owner, uint32_t limit)
{
    for (uint32_t i = 0; i < limit; i++) {
        prof_worker_slot *slot = &prof_region.workers[i];
        uint64_t nobody = 0;
        if (slot->owner != 0 || !atomic_compare_exchange_strong(&slot->owner, &nobody, owner)) {
            continue;
        }
        slot->group = getpgrp();
        slot->is_exiting = false;
        slot->first_memory = slot->memory = 0;
        for (size_t pin = 0; pin < PROF_PIN_CLASSES; pin++) {
            slot->pins[pin] = 0;
        }
        _Atomic uint32_t *used = &prof_region.header->worker_slots_used;
        uint32_t seen = *used;
        while (seen <= i && !atomic_compare_exchange_weak(used, &seen, i + 1)) {
        }
        take_configuration(slot);
        prof_self.slot = slot;
        return true;
    }
    return false;
}

static bool take_slot(void)
{
    bool is_retry = prof_self.pid == getpid() && prof_self.is_waiting;
    bool unused;
    uint64_t own = identify(0, &unused);

    if (!is_retry) {
        prof_self = (prof_worker_self){.pid = getpid()};
    }
    if (pid_of(own) != prof_self.pid) {
        own = (uint64_t)prof_self.pid; /* /proc is absent, or another namespace's */
    }

    /* A worker that was killed may have had the same pid. */
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        uint64_t owner = prof_region.workers[i].owner;
        if (pid_of(owner) == prof_self.pid) {
            release(&prof_region.workers[i], owner);
        }
    }
    if (take_free_slot(own, prof_workers_span())) {
        return true;
    }
    /* Looking for the dead is slow, so do it only now and then as the table grows. */
    uint32_t span = prof_workers_span();
    if (is_retry ? prof_region_take_turn(&prof_region.header->reaping_until_ns, PROF_SECOND)
                 : span % REAP_EVERY == 0 || span == prof_region.worker_capacity) {
        prof_workers_reap();
    }
    return take_free_slot(own, prof_region.worker_capacity);
}

bool prof_workers_join(void)
{
    bool has_slot = take_slot();

    prof_self.is_waiting |= !has_slot;
    set_waiting(!has_slot);
    return has_slot;
}

static _Atomic uint16_t *pin_counter(prof_worker_slot *slot, uint32_t capture_slot)
{
    uint32_t shared = PROF_SLOTS_WITH_OWN_PIN + capture_slot % PROF_SLOTS_WITH_OWN_PIN;
    return &slot->pins[capture_slot < PROF_SLOTS_WITH_OWN_PIN ? capture_slot : shared];
}

void prof_workers_pin(uint32_t capture_slot)
{
    atomic_fetch_add(pin_counter(prof_self.slot, capture_slot), 1);
}

void prof_workers_unpin(uint32_t capture_slot)
{
    atomic_fetch_sub(pin_counter(prof_self.slot, capture_slot), 1);
}

bool prof_workers_any_pin(uint32_t capture_slot)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        prof_worker_slot *slot = &prof_region.workers[i];
        uint64_t owner = slot->owner;
        if (pid_of(owner) != 0 && *pin_counter(slot, capture_slot) != 0 && is_alive(slot, owner)) {
            return true;
        }
    }
    return false;
}
