#include "engines/perf/thread_set.h"

#include <string.h>

#include "base/clock.h"
#include "base/proc.h"
#include "store/workers.h"

#define OWN_NAME "profiler"

typedef struct {
    const prof_thread_set *thread_set;
    prof_session *session;
    bool added_all;
} listing;

static bool is_our_own(pid_t thread)
{
    char name[sizeof(OWN_NAME)];
    return thread != prof_self.pid && prof_proc_read(0, thread, "comm", name, sizeof(name)) &&
           strcmp(name, OWN_NAME) == 0;
}

static bool is_taken(const prof_thread_entries *entries, size_t entry, const prof_session *session)
{
    return entries->at[entry].thread != 0 && entries->at[entry].session == session->index;
}

bool prof_thread_set_add(const prof_thread_set *thread_set, prof_session *session, pid_t thread)
{
    prof_thread_entries *entries = thread_set->entries;
    size_t used = entries->used;
    size_t free_entry = used;

    for (size_t entry = used; entry-- > 0;) {
        if (entries->at[entry].thread == 0) {
            free_entry = entry;
        } else if (entries->at[entry].thread == thread && is_taken(entries, entry, session)) {
            return true;
        }
    }
    if (free_entry == PROF_THREAD_ENTRIES) {
        return false;
    }
    entries->used += free_entry == used;
    entries->at[free_entry].thread = thread;
    entries->at[free_entry].session = (uint8_t)session->index;
    entries->at[free_entry].is_followed = !is_our_own(thread);
    if (entries->at[free_entry].is_followed) {
        thread_set->join(session, free_entry, thread);
    }
    return true;
}

static void vacate(const prof_thread_set *thread_set, prof_session *session, bool only_ended)
{
    prof_thread_entries *entries = thread_set->entries;

    for (size_t entry = 0; entry < entries->used; entry++) {
        pid_t thread = entries->at[entry].thread;
        if (!is_taken(entries, entry, session) ||
            (only_ended && prof_clock_read(prof_thread_tick_clock(thread)) >= 0)) {
            continue;
        }
        if (entries->at[entry].is_followed) {
            thread_set->leave(session, entry, thread);
        }
        entries->at[entry].thread = 0;
    }
}

static void add_listed(void *context, pid_t thread)
{
    listing *with = context;
    with->added_all &= prof_thread_set_add(with->thread_set, with->session, thread);
}

bool prof_thread_set_update(const prof_thread_set *thread_set, prof_session *session)
{
    listing with = {thread_set, session, true};

    vacate(thread_set, session, true);
    add_listed(&with, prof_self.pid); /* the main thread is known without /proc */
    return prof_proc_each_thread(add_listed, &with) && with.added_all;
}

void prof_thread_set_each(const prof_thread_set *thread_set, prof_session *session,
                          prof_thread_entry_visitor *visit)
{
    const prof_thread_entries *entries = thread_set->entries;

    for (size_t entry = 0; entry < entries->used; entry++) {
        if (is_taken(entries, entry, session) && entries->at[entry].is_followed) {
            visit(session, entry, entries->at[entry].thread);
        }
    }
}

void prof_thread_set_clear(const prof_thread_set *thread_set, prof_session *session)
{
    vacate(thread_set, session, false);
}
