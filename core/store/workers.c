#include "store/workers.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/proc.h"

#define REAP_EVERY 64

prof_worker_self prof_self;

uint32_t prof_workers_span(void)
{
    uint32_t used = prof_region.header->worker_slots_used;
    return used < prof_region.worker_capacity ? used : prof_region.worker_capacity;
}

pid_t prof_workers_pid(uint32_t index)
{
    pid_t pid = prof_region.workers[index].pid;
    return pid > 0 ? pid : 0;
}

/* httpd takes up to a second to collect a child that was killed. */
static bool is_zombie(pid_t pid)
{
    char stat[128];
    if (!prof_proc_read(pid, 0, "stat", stat, sizeof(stat))) {
        return false;
    }
    const char *name_end = strrchr(stat, ')');
    return name_end != NULL && name_end[1] == ' ' && name_end[2] == 'Z';
}

/* When in doubt it is alive: that only delays the reuse of memory. */
static bool is_alive(const prof_worker_slot *slot, pid_t pid)
{
    if (pid == prof_self.pid) {
        return slot == prof_self.slot;
    }
    pid_t group = getpgid(pid);
    if (group < 0) {
        return errno != ESRCH;
    }
    pid_t registered = slot->group;
    return (registered == 0 || group == registered || group == pid) && !is_zombie(pid);
}

static void release(prof_worker_slot *slot, pid_t pid)
{
    atomic_compare_exchange_strong(&slot->pid, &pid, 0);
}

void prof_workers_reap(void)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        pid_t pid = prof_workers_pid(i);
        if (pid != 0 && !is_alive(&prof_region.workers[i], pid)) {
            release(&prof_region.workers[i], pid);
        }
    }
}

bool prof_worker_is_alive(pid_t pid)
{
    for (uint32_t i = 0, span = prof_workers_span(); i < span && pid > 0; i++) {
        if (prof_workers_pid(i) == pid) {
            return is_alive(&prof_region.workers[i], pid);
        }
    }
    return false;
}

static bool take_free_slot(uint32_t limit)
{
    for (uint32_t i = 0; i < limit; i++) {
        prof_worker_slot *slot = &prof_region.workers[i];
        int32_t nobody = 0;
        if (slot->pid != 0 || !atomic_compare_exchange_strong(&slot->pid, &nobody, prof_self.pid)) {
            continue;
        }
        slot->group = getpgrp();
        for (size_t pin = 0; pin < PROF_PIN_CLASSES; pin++) {
            slot->pins[pin] = 0;
        }
        _Atomic uint32_t *used = &prof_region.header->worker_slots_used;
        uint32_t seen = *used;
        while (seen <= i && !atomic_compare_exchange_weak(used, &seen, i + 1)) {
        }
        prof_self.slot = slot;
        return true;
    }
    return false;
}

bool prof_workers_join(void)
{
    prof_self = (prof_worker_self){.pid = getpid()};

    /* A worker that was killed may have had the same pid. */
    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        if (prof_workers_pid(i) == prof_self.pid) {
            release(&prof_region.workers[i], prof_self.pid);
        }
    }
    if (take_free_slot(prof_workers_span())) {
        return true;
    }
    /* Looking for the dead is slow, so do it only now and then as the table grows. */
    uint32_t span = prof_workers_span();
    if (span % REAP_EVERY == 0 || span == prof_region.worker_capacity) {
        prof_workers_reap();
    }
    return take_free_slot(prof_region.worker_capacity);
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
        pid_t pid = prof_workers_pid(i);
        if (pid != 0 && *pin_counter(slot, capture_slot) != 0 && is_alive(slot, pid)) {
            return true;
        }
    }
    return false;
}
