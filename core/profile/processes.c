#include "profile/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "capture/captures.h"
#include "context/labels.h"
#include "store/names.h"
#include "store/workers.h"

#define MAX_DESCENDANTS 32
#define MAX_OTHERS 5
#define MAX_GENERATIONS 64

/* The kernel rounds the user and the system time of exited children down to 10 ms each. */
#define LEAST_CPU (30 * PROF_MILLISECOND)
#define LEAST_PART_OF_A_CORE 100
#define LEAST_PART_OF_WORKERS 10
#define LEAST_GROWTH (INT64_C(1) << 20)

#define EXITED "[exited]"

typedef struct {
    prof_profile *profile;
    const prof_census *before; /* NULL to count from each process's start */
    const prof_census *after;
    prof_census_scope scope;
    prof_map workers; /* pid -> the CPU time that the profile has for it */
    prof_map counted; /* pid -> the part of its children's CPU time that is not news */
} comparison;

static int64_t plus(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? -1 : a + b < PROF_MAX_AMOUNT ? a + b : PROF_MAX_AMOUNT;
}

/* Rows of other processes are summed by name, and those of several segments by pid. */
static void add_row(prof_profile *profile, prof_process_usage row)
{
    prof_process_usage *rows = PROF_ITEMS(&profile->processes.rows, prof_process_usage);
    size_t count = PROF_ITEM_COUNT(&profile->processes.rows, prof_process_usage);

    for (prof_process_usage *same = rows; count > 0; same++, count--) {
        if (same->role != row.role || strcmp(same->name, row.name) != 0 ||
            (same->pid != row.pid && row.role != PROF_ROLE_OTHER)) {
            continue;
        }
        same->cpu_ns = plus(same->cpu_ns, row.cpu_ns);
        if (row.pid != 0 && row.pid == same->pid) {
            same->rss_after = row.rss_after;
        } else {
            same->pid = 0;
            same->count += row.count;
            same->rss_before = plus(same->rss_before, row.rss_before);
            same->rss_after = plus(same->rss_after, row.rss_after);
        }
        return;
    }
    prof_buffer_append(&profile->processes.rows, &row, sizeof(row));
}

static prof_process_usage row_of(const prof_process_reading *process, int64_t cpu_ns,
                                 int64_t rss_before, int64_t rss_after)
{
    prof_process_usage row = {process->pid, 1, process->role, "", cpu_ns, rss_before, rss_after};

    memcpy(row.name, process->name, sizeof(process->name));
    return row;
}

static const prof_process_reading *same_in(const prof_census *census,
                                           const prof_process_reading *process)
{
    const prof_process_reading *found =
        census != NULL ? prof_census_find(census, process->pid) : NULL;
    bool is_master = found != NULL && found->role == PROF_ROLE_MASTER;
    return is_master || (found != NULL && found->started == process->started) ? found : NULL;
}

static bool is_in_scope(const comparison *with, const prof_process_reading *process)
{
    return with->scope >= (process->role == PROF_ROLE_MASTER  ? PROF_SCOPE_MASTER
                           : process->role == PROF_ROLE_OTHER ? PROF_SCOPE_VISIBLE
                                                              : PROF_SCOPE_SERVER);
}

static bool is_worker(const comparison *with, const prof_process_reading *process)
{
    return process->role == PROF_ROLE_WORKER ||
           prof_map_find(&with->workers, &process->pid, sizeof(process->pid)) != PROF_NO_INDEX;
}

static int64_t counted_for(const comparison *with, int32_t pid)
{
    uint32_t index = prof_map_find(&with->counted, &pid, sizeof(pid));
    return index != PROF_NO_INDEX ? *(int64_t *)prof_map_value(&with->counted, index) : 0;
}

/* All that a process ever used passes, when it is waited for, to its nearest living ancestor. */
static void count_departure(comparison *with, const prof_process_reading *gone)
{
    const prof_process_reading *heir = prof_census_find(with->before, gone->parent);

    for (int i = 0; i < MAX_GENERATIONS && heir != NULL && !same_in(with->after, heir); i++) {
        heir = prof_census_find(with->before, heir->parent);
    }
    int64_t *sum =
        heir != NULL ? prof_map_slot(&with->counted, &heir->pid, sizeof(heir->pid), &(bool){false})
                     : NULL;
    if (sum != NULL) {
        *sum = plus(*sum, gone->cpu_ns + gone->children_cpu_ns);
    }
    if (gone->role == PROF_ROLE_CACHE_MANAGER || gone->role == PROF_ROLE_CACHE_LOADER) {
        add_row(with->profile, row_of(gone, -1, gone->rss, 0));
    }
}

static int64_t cpu_of_departed_workers(const comparison *with)
{
    int64_t sum = 0;

    for (uint32_t i = 0; i < with->workers.count; i++) {
        if (!prof_census_find(with->after, *(const int32_t *)prof_map_key(&with->workers, i))) {
            sum = plus(sum, *(int64_t *)prof_map_value(&with->workers, i));
        }
    }
    return sum;
}

static void add_exited_children(comparison *with, const prof_process_reading *now,
                                const prof_process_reading *then)
{
    int64_t used = now->children_cpu_ns - (then != NULL ? then->children_cpu_ns : 0) -
                   counted_for(with, now->pid) -
                   (now->role == PROF_ROLE_MASTER ? cpu_of_departed_workers(with) : 0);

    if (used >= LEAST_CPU) {
        prof_process_usage row = {0, 0, PROF_ROLE_DESCENDANT, EXITED, used, -1, -1};
        if (now->role == PROF_ROLE_OTHER) {
            row.role = PROF_ROLE_OTHER;
            snprintf(row.name, sizeof(row.name), "%s " EXITED, now->name);
        }
        add_row(with->profile, row);
    }
}

static void add_survivor(comparison *with, const prof_process_reading *now)
{
    const prof_process_reading *then = same_in(with->before, now);
    int64_t used = now->cpu_ns - (then != NULL ? then->cpu_ns : 0);
    int64_t rss_before = then != NULL ? then->rss : with->before != NULL ? 0 : -1;

    if (with->before == NULL && now->role == PROF_ROLE_MASTER) {
        rss_before = prof_first_master_rss();
    }
    if (!is_worker(with, now)) {
        add_row(with->profile, row_of(now, used >= 0 ? used : -1, rss_before, now->rss));
    }
    /* A child that was hidden would bring along all that it used before the capture. */
    if (with->before != NULL && with->scope >= PROF_SCOPE_SERVER &&
        (now->role != PROF_ROLE_OTHER || with->scope == PROF_SCOPE_ALL)) {
        add_exited_children(with, now, then);
    }
}

static int busiest_first(const void *left, const void *right)
{
    const prof_process_usage *a = left;
    const prof_process_usage *b = right;
    int order = (a->cpu_ns < b->cpu_ns) - (a->cpu_ns > b->cpu_ns);
    return order != 0 ? order : (a->pid > b->pid) - (a->pid < b->pid);
}

/* Keeps the server's own processes, and the others that outweigh the workers. */
static void choose_rows(prof_profile *profile, int64_t workers_cpu_ns)
{
    prof_process_usage *rows = PROF_ITEMS(&profile->processes.rows, prof_process_usage);
    size_t count = PROF_ITEM_COUNT(&profile->processes.rows, prof_process_usage);
    prof_process_usage rest = {.role = PROF_ROLE_DESCENDANT, .name = "[more]"};
    size_t seen[PROF_ROLE_END] = {0};
    size_t kept = 0;

    if (count == 0) {
        return;
    }
    qsort(rows, count, sizeof(*rows), busiest_first);
    for (size_t i = 0; i < count; i++) {
        size_t rank = seen[rows[i].role]++;
        if (rows[i].role == PROF_ROLE_DESCENDANT && rank >= MAX_DESCENDANTS) {
            rest.count += rows[i].count;
            rest.cpu_ns = plus(rest.cpu_ns, rows[i].cpu_ns);
            rest.rss_before = plus(rest.rss_before, rows[i].rss_before);
            rest.rss_after = plus(rest.rss_after, rows[i].rss_after);
        } else if (rows[i].role != PROF_ROLE_OTHER ||
                   (rank < MAX_OTHERS && rows[i].cpu_ns > workers_cpu_ns &&
                    prof_process_is_busy(profile, &rows[i]))) {
            rows[kept++] = rows[i];
        }
    }
    if (seen[PROF_ROLE_DESCENDANT] > MAX_DESCENDANTS) {
        rows[kept++] = rest;
    }
    prof_buffer_truncate(&profile->processes.rows, kept * sizeof(*rows));
}

static void compare(prof_profile *profile, const prof_census *before, const prof_census *after)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    const prof_process_reading *now = PROF_ITEMS(&after->readings, prof_process_reading);
    int64_t workers_cpu_ns = 0;
    comparison with = {
        .profile = profile,
        .before = before,
        .after = after,
        .scope = before != NULL && before->scope < after->scope ? before->scope : after->scope,
        .workers = PROF_MAP_OF(int64_t),
        .counted = PROF_MAP_OF(int64_t),
    };

    profile->scratch.failed |= after->readings.failed || (before && before->readings.failed);
    if (with.scope == PROF_SCOPE_NONE) {
        return;
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        int64_t *used =
            prof_map_slot(&with.workers, &workers[i].pid, sizeof(workers[i].pid), &(bool){false});
        if (used != NULL && workers[i].kernel_cpu_ns > 0) {
            *used = workers[i].kernel_cpu_ns;
        }
    }
    for (size_t i = 0; before && i < PROF_ITEM_COUNT(&before->readings, prof_process_reading);
         i++) {
        const prof_process_reading *then = &PROF_ITEMS(&before->readings, prof_process_reading)[i];
        if (is_in_scope(&with, then) && same_in(after, then) == NULL) {
            count_departure(&with, then);
        }
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&after->readings, prof_process_reading); i++) {
        if (is_in_scope(&with, &now[i])) {
            add_survivor(&with, &now[i]);
        }
        workers_cpu_ns = plus(workers_cpu_ns, is_worker(&with, &now[i]) ? now[i].cpu_ns : 0);
    }
    if (before != NULL && after->taken_ns > before->taken_ns) {
        profile->processes.span_ns =
            plus(profile->processes.span_ns, after->taken_ns - before->taken_ns);
    }
    profile->processes.scope = with.scope;
    choose_rows(profile, before != NULL ? prof_workers_cpu_ns(profile) : workers_cpu_ns);
    profile->scratch.failed |= with.workers.failed || with.counted.failed;
    prof_map_free(&with.workers);
    prof_map_free(&with.counted);
}

static const char *name_of(prof_profile *profile, uint32_t id)
{
    char name[PROF_MAX_NAME + 1];
    return id != 0 && prof_names_read(id, name) ? prof_profile_text(profile, name) : NULL;
}

static prof_draining_worker *find_draining(const prof_profile *profile, int32_t pid)
{
    prof_draining_worker *all = PROF_ITEMS(&profile->draining, prof_draining_worker);

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->draining, prof_draining_worker); i++) {
        if (all[i].drain.pid == pid) {
            return &all[i];
        }
    }
    return NULL;
}

const prof_draining_worker *prof_find_draining(const prof_profile *profile, int32_t pid)
{
    return find_draining(profile, pid);
}

static void add_draining(prof_profile *profile, const prof_drain *drain)
{
    prof_draining_worker *row = find_draining(profile, drain->pid);

    row = row != NULL ? row : PROF_PUSH(&profile->draining, prof_draining_worker);
    if (row != NULL) {
        *row = (prof_draining_worker){*drain, name_of(profile, prof_label_server(drain->label)),
                                      name_of(profile, prof_label_location(drain->label))};
    }
}

static bool visit_draining(void *profile, const prof_record *record)
{
    prof_drain drain;

    if (prof_drain_of_record(record, &drain)) {
        add_draining(profile, &drain);
    }
    return true;
}

void prof_load_processes(prof_profile *profile, prof_capture *capture)
{
    prof_census before = {0};
    prof_census after = {0};

    prof_census_load(&after, capture, PROF_CENSUS_AFTER);
    prof_census_load(&before, capture, PROF_CENSUS_BEFORE);
    compare(profile, capture->settings.duration_ns != 0 ? &before : NULL, &after);
    prof_table_each(&capture->table, PROF_RECORD_DRAINING, visit_draining, profile);
    prof_buffer_free(&before.readings);
    prof_buffer_free(&after.readings);
}

static const char *own_text(prof_profile *profile, const char *text)
{
    return text != NULL ? prof_profile_text(profile, text) : NULL;
}

void prof_combine_processes(prof_profile *profile, const prof_profile *from)
{
    for (size_t i = 0; i < PROF_ITEM_COUNT(&from->processes.rows, prof_process_usage); i++) {
        add_row(profile, PROF_ITEMS(&from->processes.rows, prof_process_usage)[i]);
    }
    if (from->processes.scope != PROF_SCOPE_NONE) {
        profile->processes.span_ns = plus(profile->processes.span_ns, from->processes.span_ns);
        profile->processes.scope = from->processes.scope;
        choose_rows(profile, prof_workers_cpu_ns(profile));
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&from->draining, prof_draining_worker); i++) {
        const prof_draining_worker *each = &PROF_ITEMS(&from->draining, prof_draining_worker)[i];
        prof_draining_worker *row = find_draining(profile, each->drain.pid);

        row = row != NULL ? row : PROF_PUSH(&profile->draining, prof_draining_worker);
        if (row != NULL) {
            *row = (prof_draining_worker){each->drain, own_text(profile, each->server),
                                          own_text(profile, each->location)};
        }
    }
}

void prof_load_present_processes(prof_profile *profile)
{
    prof_census now = {0};

    prof_census_take(&now);
    compare(profile, NULL, &now);
    prof_buffer_free(&now.readings);
}

void prof_load_present_draining(prof_profile *profile)
{
    prof_drain drain;

    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        if (prof_draining_read(i, &drain)) {
            add_draining(profile, &drain);
        }
    }
}

int64_t prof_workers_cpu_ns(const prof_profile *profile)
{
    const prof_worker *workers = PROF_ITEMS(&profile->workers, prof_worker);
    int64_t sum = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(&profile->workers, prof_worker); i++) {
        int64_t used = workers[i].kernel_cpu_ns;
        sum = plus(sum, used > 0 && used <= PROF_MAX_AMOUNT ? used : 0);
    }
    return sum;
}

bool prof_process_is_busy(const prof_profile *profile, const prof_process_usage *process)
{
    return process->cpu_ns >= LEAST_CPU &&
           process->cpu_ns >= profile->processes.span_ns / LEAST_PART_OF_A_CORE &&
           process->cpu_ns >= prof_workers_cpu_ns(profile) / LEAST_PART_OF_WORKERS;
}

bool prof_process_has_grown(const prof_process_usage *process)
{
    return process->role != PROF_ROLE_OTHER && process->rss_before > 0 &&
           process->rss_after - process->rss_before >= LEAST_GROWTH;
}

const char *prof_process_role_name(prof_process_role role)
{
    static const char *const names[PROF_ROLE_END] = {
        [PROF_ROLE_MASTER] = "master",
        [PROF_ROLE_CACHE_MANAGER] = "cache manager",
        [PROF_ROLE_CACHE_LOADER] = "cache loader",
        [PROF_ROLE_DESCENDANT] = "descendant",
        [PROF_ROLE_OTHER] = "other",
        [PROF_ROLE_WORKER] = "worker",
    };
    return names[role];
}

const char *prof_census_scope_name(prof_census_scope scope)
{
    static const char *const names[] = {
        [PROF_SCOPE_NONE] = "none",     [PROF_SCOPE_MASTER] = "master",
        [PROF_SCOPE_SERVER] = "server", [PROF_SCOPE_VISIBLE] = "visible",
        [PROF_SCOPE_ALL] = "all",
    };
    return names[scope];
}

const char *prof_process_title(prof_profile *profile, const prof_process_usage *process)
{
    const char *whose = process->role == PROF_ROLE_OTHER ? "outside the server" : "the server's";
    size_t length = strlen(process->name);

    if (process->role < PROF_ROLE_DESCENDANT) {
        return prof_profile_printf(profile, "the %s (pid %d)",
                                   prof_process_role_name(process->role), process->pid);
    }
    if (process->count == 0 && length > strlen(EXITED)) {
        return prof_profile_printf(profile, "exited children of %.*s(%s)",
                                   (int)(length - strlen(EXITED)), process->name, whose);
    }
    if (process->count == 0) {
        return "the server's exited descendants";
    }
    return process->pid != 0
               ? prof_profile_printf(profile, "%s (pid %d, %s)", process->name, process->pid, whose)
               : prof_profile_printf(profile, "%s (%u processes, %s)", process->name,
                                     process->count, whose);
}
