#include "scripts/runtimes.h"

#include <stdio.h>

#include "base/thread.h"
#include "capture/record.h"
#include "scripts/luajit/luajit.h"
#include "scripts/php/php.h"

/* More than httpd's ThreadLimit is in practice. A thread beyond it has no script frames. */
#define THREAD_BITS 11
#define THREAD_SLOTS (1U << THREAD_BITS)

static const prof_runtime *const known[] = {
    &prof_php_runtime,
    &prof_luajit_runtime,
    NULL,
};

typedef struct {
    _Atomic pid_t id;
    _Atomic uintptr_t state[PROF_MAX_RUNTIMES];
} thread_slot;

prof_runtime_list prof_runtimes;

static thread_slot threads[THREAD_SLOTS];
static PROF_THREAD_LOCAL bool knows_state[PROF_MAX_RUNTIMES];

void prof_runtimes_try(const prof_runtime *runtime)
{
    prof_found_runtime found = {.runtime = runtime};

    if (prof_runtimes.count == PROF_MAX_RUNTIMES || !runtime->detect(&found.report)) {
        return;
    }
    size_t place = prof_runtimes.count++;
    if (found.report.refusal[0] == '\0') {
        prof_runtimes.found[place] = prof_runtimes.found[prof_runtimes.readable_count];
        place = prof_runtimes.readable_count++;
    } else {
        snprintf(found.note, sizeof(found.note), "%.32s %s shows only as native frames: %s.",
                 runtime->name, found.report.version, found.report.refusal);
    }
    prof_runtimes.found[place] = found;
}

void prof_runtimes_detect(void)
{
    prof_runtimes = (prof_runtime_list){0};
    for (const prof_runtime *const *each = known; *each != NULL; each++) {
        prof_runtimes_try(*each);
    }
}

void prof_runtimes_note(prof_capture *capture, bool engine_walks_itself)
{
    for (size_t i = prof_runtimes.readable_count; i < prof_runtimes.count; i++) {
        prof_record_note(capture, prof_runtimes.found[i].note);
    }
    if (engine_walks_itself && prof_runtimes.readable_count > 0) {
        prof_record_note(capture, "This engine walks stacks by itself, so it shows no script "
                                  "frames. The event's default engine does.");
        return;
    }
    prof_event event = capture->settings.event;
    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        const char *note = prof_runtimes.found[i].runtime->heap_note;

        if (note != NULL && (event == PROF_EVENT_HEAP || event == PROF_EVENT_ALLOC)) {
            prof_record_note(capture, note);
        }
    }
}

bool prof_runtimes_have_own_stacks(void)
{
    for (size_t i = 0; i < prof_runtimes.count; i++) {
        if (prof_runtimes.found[i].runtime->stack_room != NULL) {
            return true;
        }
    }
    return false;
}

size_t prof_runtimes_stack_room(uintptr_t sp)
{
    size_t room = 0;

    for (size_t i = 0; i < prof_runtimes.readable_count && room == 0; i++) {
        const prof_runtime *runtime = prof_runtimes.found[i].runtime;

        room = runtime->stack_room != NULL ? runtime->stack_room(sp) : 0;
    }
    return room;
}

static thread_slot *slot_of(pid_t thread, bool claims)
{
    for (size_t i = 0; i < THREAD_SLOTS; i++) {
        thread_slot *slot = &threads[((size_t)thread + i) % THREAD_SLOTS];
        pid_t owner = slot->id;

        if (owner == 0 && !claims) {
            break;
        }
        if (owner == thread ||
            (owner == 0 && atomic_compare_exchange_strong(&slot->id, &owner, thread))) {
            return slot;
        }
    }
    return NULL;
}

void prof_runtimes_enter_thread(void)
{
    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        const prof_runtime *runtime = prof_runtimes.found[i].runtime;

        if (runtime->find_thread_state != NULL && !knows_state[i]) {
            thread_slot *slot = slot_of(prof_thread_id(), true);

            if (slot != NULL) {
                slot->state[i] = runtime->find_thread_state();
            }
            knows_state[i] = slot == NULL || slot->state[i] != 0;
        }
    }
}

uintptr_t prof_runtimes_thread_state(size_t index, pid_t thread)
{
    const thread_slot *slot = slot_of(thread, false);

    return slot != NULL ? slot->state[index] : 0;
}
