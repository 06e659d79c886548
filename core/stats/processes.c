#include "stats/processes.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "host/host.h"
#include "stats/draining.h"
#include "store/table.h"
#include "store/workers.h"

#define STACK_SIZE ((size_t)256 * 1024)
#define MAX_GENERATIONS 64
#define KERNEL_THREAD 0x00200000 /* PF_KTHREAD */

/* A census takes at most this part of a capture's quota. */
#define QUOTA_DIVISOR 16

/* Later than this after a capture's end, a census would describe another time. */
#define TIMELY (4 * PROF_SECOND)

/* For so long after a capture's start, its readers wait for the first census. */
#define PATIENCE PROF_SECOND

/* PROF_RECORD_CENSUS, with an empty key. The first two values are the ends' last pages. */
enum {
    AFTER_IS_CLAIMED = PROF_CENSUS_AFTER + 1,
    CENSUS_VALUES,
};

/* PROF_RECORD_CENSUS_PAGE: the key is the used part of this. */
#define PAGE_READINGS 32
typedef struct {
    prof_ref previous;
    uint32_t scope;
    int64_t taken_ns;
    prof_process_reading readings[PAGE_READINGS];
} page;

#define PAGE_HEAD offsetof(page, readings)
_Static_assert(sizeof(page) <= PROF_MAX_KEY, "a page is one key");

/* False for a kernel thread, and for a process that is hidden or gone. */
static bool read_process(pid_t pid, prof_process_reading *reading)
{
    char stat[512];
    char *name = prof_proc_read(pid, 0, "stat", stat, sizeof(stat)) ? strchr(stat, '(') : NULL;
    char *name_end = name != NULL ? strrchr(name, ')') : NULL;

    if (name_end == NULL || prof_proc_stat_number(stat, PROF_PROC_FLAGS) & KERNEL_THREAD) {
        return false;
    }
    int64_t children_ticks = prof_proc_stat_number(stat, PROF_PROC_CHILDREN_USER) +
                             prof_proc_stat_number(stat, PROF_PROC_CHILDREN_SYSTEM);
    *reading = (prof_process_reading){
        .pid = pid,
        .parent = (int32_t)prof_proc_stat_number(stat, PROF_PROC_PARENT),
        .started = (uint32_t)prof_proc_stat_number(stat, PROF_PROC_START_TIME),
        .role = PROF_ROLE_OTHER,
        .cpu_ns = prof_clock_read(prof_process_cpu_clock(pid)),
        .children_cpu_ns = children_ticks * (PROF_SECOND / sysconf(_SC_CLK_TCK)),
        .rss = prof_proc_rss(pid),
    };
    *name_end = '\0';
    snprintf(reading->name, sizeof(reading->name), "%s", name + 1);
    return reading->cpu_ns >= 0;
}

/* A /proc of another pid namespace has other processes under the same numbers. */
static bool is_own_proc(void)
{
    char stat[16];
    return prof_proc_read(0, 0, "stat", stat, sizeof(stat)) && strtol(stat, NULL, 10) == getpid();
}

/* The master's clock needs no /proc. Returns whether /proc shows it. */
static bool read_master(prof_process_reading *master)
{
    pid_t pid = prof_process.host.master;
    bool is_shown = is_own_proc() && read_process(pid, master);

    if (!is_shown) {
        *master = (prof_process_reading){
            .pid = pid, .cpu_ns = prof_clock_read(prof_process_cpu_clock(pid)), .rss = -1};
        snprintf(master->name, sizeof(master->name), "%s", prof_process.host.words.program);
    }
    master->role = pid == prof_self.pid ? PROF_ROLE_WORKER : PROF_ROLE_MASTER;
    return is_shown;
}

static int by_pid(const void *left, const void *right)
{
    int32_t a = ((const prof_process_reading *)left)->pid;
    int32_t b = ((const prof_process_reading *)right)->pid;
    return (a > b) - (a < b);
}

static size_t size_of(const prof_census *census)
{
    return PROF_ITEM_COUNT(&census->readings, prof_process_reading);
}

static void sort(prof_census *census)
{
    prof_buffer_sort(&census->readings, sizeof(prof_process_reading), by_pid);
}

static prof_process_reading *find(const prof_census *census, int32_t pid)
{
    prof_process_reading wanted = {.pid = pid};
    return size_of(census) > 0
               ? bsearch(&wanted, census->readings.data, size_of(census), sizeof(wanted), by_pid)
               : NULL;
}

const prof_process_reading *prof_census_find(const prof_census *census, int32_t pid)
{
    return find(census, pid);
}

static prof_process_role role_of_child(pid_t pid)
{
    const prof_host *host = &prof_process.host;
    char title[64];

    if (host->titles.cache_manager == NULL ||
        !prof_proc_read(pid, 0, "cmdline", title, sizeof(title))) {
        return PROF_ROLE_DESCENDANT;
    }
    return strstr(title, host->titles.cache_manager) != NULL  ? PROF_ROLE_CACHE_MANAGER
           : strstr(title, host->titles.cache_loader) != NULL ? PROF_ROLE_CACHE_LOADER
                                                              : PROF_ROLE_DESCENDANT;
}

static bool descends_from_master(const prof_census *census, const prof_process_reading *process)
{
    for (int i = 0; i < MAX_GENERATIONS && process != NULL; i++) {
        if (process->parent == prof_process.host.master) {
            return true;
        }
        pid_t parent = process->parent;
        process = find(census, parent);
        /* hidepid hides httpd's children from each other, but not the programs that they run. */
        if (process == NULL && parent > 0 && getpgid(parent) == prof_process.host.master) {
            return true;
        }
    }
    return false;
}

static void mark_worker(prof_census *census, pid_t pid)
{
    prof_process_reading *worker = find(census, pid);

    if (worker != NULL && worker->parent == prof_process.host.master) {
        worker->role = PROF_ROLE_WORKER;
    }
}

static void assign_roles(prof_census *census)
{
    prof_process_reading *all = PROF_ITEMS(&census->readings, prof_process_reading);
    uint32_t cursor = 0;

    for (uint32_t i = 0, span = prof_workers_span(); i < span; i++) {
        mark_worker(census, prof_workers_pid(i));
    }
    for (pid_t waiting; (waiting = prof_workers_next_waiting(&cursor)) != 0;) {
        mark_worker(census, waiting);
    }
    for (size_t i = 0; i < size_of(census); i++) {
        if (all[i].role == PROF_ROLE_OTHER && all[i].parent == prof_process.host.master) {
            all[i].role = role_of_child(all[i].pid);
        } else if (all[i].role == PROF_ROLE_OTHER && descends_from_master(census, &all[i])) {
            all[i].role = PROF_ROLE_DESCENDANT;
        }
    }
}

/* Returns whether /proc shows the master. */
static bool take_master(prof_census *census)
{
    prof_process_reading master;
    bool is_shown = read_master(&master);

    census->taken_ns = prof_now();
    census->scope = PROF_SCOPE_MASTER;
    if (master.cpu_ns >= 0) {
        prof_buffer_append(&census->readings, &master, sizeof(master));
    }
    return is_shown;
}

void prof_census_take(prof_census *census)
{
    if (prof_process.host.master == 0) {
        return;
    }
    bool shows_master = take_master(census);
    DIR *proc = is_own_proc() ? opendir("/proc") : NULL;
    const struct dirent *entry;
    prof_process_reading reading;

    if (proc == NULL) {
        return;
    }
    while ((entry = readdir(proc)) != NULL) { /* NOLINT(concurrency-mt-unsafe): its own stream */
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != prof_process.host.master && read_process(pid, &reading)) {
            prof_buffer_append(&census->readings, &reading, sizeof(reading));
        }
    }
    /* Short of descriptors, it has read no process. */
    bool has_read = is_own_proc();
    closedir(proc);
    census->scope = !has_read      ? PROF_SCOPE_MASTER
                    : shows_master ? PROF_SCOPE_ALL
                                   : PROF_SCOPE_VISIBLE;
    sort(census);
    assign_roles(census);
}

static const prof_record_spec root_spec = {
    .kind = PROF_RECORD_CENSUS, .key = "", .value_count = CENSUS_VALUES};

/* NULL for a capture that has no census. */
static prof_counter *root_of(const prof_capture *capture)
{
    return prof_record_counters(prof_table_find(&capture->table, &root_spec));
}

/* Returns the last page, or 0 if they did not all fit. */
static prof_ref store_pages(prof_capture *capture, const prof_census *census)
{
    const prof_process_reading *all = PROF_ITEMS(&census->readings, prof_process_reading);
    size_t room = (size_t)capture->table.chunk_quota * PROF_CHUNK_SIZE / QUOTA_DIVISOR;
    bool has_room = census->readings.length <= room || census->scope <= PROF_SCOPE_SERVER;
    page next = {.scope = has_room ? census->scope : PROF_SCOPE_SERVER,
                 .taken_ns = census->taken_ns};
    size_t i = 0;

    do {
        size_t used = 0;
        for (; i < size_of(census) && used < PAGE_READINGS; i++) {
            if (has_room || all[i].role != PROF_ROLE_OTHER) {
                next.readings[used++] = all[i];
            }
        }
        prof_record_spec spec = {.kind = PROF_RECORD_CENSUS_PAGE,
                                 .key = &next,
                                 .key_size = PAGE_HEAD + used * sizeof(*all)};
        next.previous = prof_table_put(&capture->table, &spec);
    } while (next.previous != 0 && i < size_of(census));
    return next.previous;
}

/* Several threads may take the same census. The first to finish wins. */
static void store(prof_capture *capture, const prof_census *census, prof_census_end end)
{
    prof_counter *root = root_of(capture);
    int64_t none = 0;

    if (root != NULL && root[end] == 0 && !census->readings.failed) {
        prof_draining_record(capture);
        atomic_compare_exchange_strong(&root[end], &none, store_pages(capture, census));
    }
}

/* A segment may not cost a thread, which would slow nginx for good, so it has only the master. */
static void take_for(const prof_capture *capture, prof_census *census)
{
    if (capture->settings.kind == PROF_KIND_SEGMENT) {
        take_master(census);
    } else {
        prof_census_take(census);
    }
}

static void record(prof_capture *capture, prof_census_end end)
{
    prof_census census = {0};

    take_for(capture, &census);
    store(capture, &census, end);
    prof_buffer_free(&census.readings);
}

static void *record_before(void *capture)
{
    record(capture, PROF_CENSUS_BEFORE);
    prof_capture_unpin(capture);
    return NULL;
}

/* A short capture can end before its first census, which the last one and every reader follow. */
static void await_before(const prof_capture *capture)
{
    int64_t deadline = prof_earlier(capture->started_ns, prof_now()) + PATIENCE;

    while (capture->settings.duration_ns > 0 && prof_census_is_due(capture) &&
           !prof_capture_is_running(capture) && prof_now() < deadline) {
        prof_sleep(PROF_MILLISECOND);
    }
}

static void *record_after(void *capture)
{
    await_before(capture);
    record(capture, PROF_CENSUS_AFTER);
    prof_capture_unpin(capture);
    return NULL;
}

static void spawn(void *(*run)(void *), prof_handle handle)
{
    prof_capture *capture = prof_capture_pin(handle);

    if (capture != NULL && !prof_thread_spawn(run, capture, STACK_SIZE)) {
        prof_capture_unpin(capture);
    }
}

void prof_census_begin(prof_capture *capture)
{
    /* One is enough for all the captures of a diagnosis. */
    bool is_spare =
        capture->settings.kind == PROF_KIND_DIAGNOSIS && capture->settings.event != PROF_EVENT_CPU;

    if (prof_process.host.master != 0 && prof_capture_is_kept(capture) && !is_spare &&
        prof_table_put(&capture->table, &root_spec) != 0 && capture->settings.duration_ns > 0) {
        spawn(record_before, capture->handle);
    }
}

bool prof_census_is_due(const prof_capture *capture)
{
    prof_counter *root = root_of(capture);
    return root != NULL && root[PROF_CENSUS_BEFORE] == 0;
}

static bool has_just_stopped(const prof_capture *capture)
{
    return !prof_capture_is_running(capture) && prof_now() - TIMELY < capture->stop_ns;
}

static bool claim_after(const prof_capture *capture)
{
    prof_counter *root = capture != NULL && has_just_stopped(capture) ? root_of(capture) : NULL;
    return root != NULL && atomic_exchange(&root[AFTER_IS_CLAIMED], 1) == 0;
}

static void sync_segments(void)
{
    static prof_handle seen;
    prof_capture *last = prof_capture_pin(seen);

    if (claim_after(last)) {
        record(last, PROF_CENSUS_AFTER);
    }
    prof_capture_unpin(last);
    seen = prof_region.header->active[PROF_ACTIVE_SEGMENT];

    prof_capture *segment = prof_capture_pin_running(seen);
    if (segment != NULL && root_of(segment) == NULL &&
        prof_table_put(&segment->table, &root_spec) != 0) {
        record(segment, PROF_CENSUS_BEFORE);
    }
    prof_capture_unpin(segment);
}

void prof_census_sync(void)
{
    if (prof_self.slot == NULL || prof_process.host.master == 0 || !prof_region_is_intact()) {
        return;
    }
    if (prof_region.header->first_master_rss == 0) {
        prof_process_reading master;
        read_master(&master);
        prof_region.header->first_master_rss = master.rss > 0 ? master.rss : -1;
    }
    for (size_t i = 0; i < PROF_MAX_ACTIVE; i++) {
        prof_capture *capture = prof_capture_pin(prof_region.header->active[i]);
        /* A request that waits for the whole capture takes the census as it renders. */
        bool is_awaited = capture != NULL &&
                          (capture->settings.kind == PROF_KIND_PROFILE ||
                           capture->settings.kind == PROF_KIND_DIAGNOSIS) &&
                          prof_capture_elapsed(capture) >= capture->settings.duration_ns;
        if (!is_awaited && claim_after(capture)) {
            spawn(record_after, capture->handle);
        }
        prof_capture_unpin(capture);
    }
    sync_segments();
}

static bool is_amount(int64_t amount)
{
    return amount >= 0 && amount <= PROF_MAX_AMOUNT;
}

int64_t prof_first_master_rss(void)
{
    int64_t rss = prof_region.header->first_master_rss;
    return rss > 0 && is_amount(rss) ? rss : -1;
}

static bool load_page(prof_census *census, prof_ref *ref)
{
    prof_record stored;
    page read = {0};

    if (!prof_record_read(*ref, PROF_RECORD_CENSUS_PAGE, &stored) || stored.key_size < PAGE_HEAD ||
        stored.key_size > sizeof(read)) {
        return false;
    }
    memcpy(&read, stored.key, stored.key_size);
    for (size_t i = 0; i < (stored.key_size - PAGE_HEAD) / sizeof(*read.readings); i++) {
        prof_process_reading *each = &read.readings[i];
        each->name[sizeof(each->name) - 1] = '\0';
        if (each->role < PROF_ROLE_END && is_amount(each->cpu_ns) &&
            is_amount(each->children_cpu_ns) && (each->rss == -1 || is_amount(each->rss))) {
            prof_buffer_append(&census->readings, each, sizeof(*each));
        }
    }
    *ref = read.previous;
    census->taken_ns = read.taken_ns;
    census->scope = read.scope;
    return read.scope <= PROF_SCOPE_ALL && read.taken_ns >= 0 && read.taken_ns <= PROF_FOR_EVER;
}

void prof_census_load(prof_census *census, prof_capture *capture, prof_census_end end)
{
    prof_counter *root = root_of(capture);

    if (root == NULL) {
        return;
    }
    if (end == PROF_CENSUS_AFTER && prof_capture_is_running(capture)) {
        prof_draining_record(capture);
        take_for(capture, census);
        return;
    }
    await_before(capture);
    if (end == PROF_CENSUS_AFTER && root[end] == 0 && has_just_stopped(capture)) {
        record(capture, end);
    }
    prof_ref ref = (prof_ref)root[end];
    for (size_t left = prof_region.size / sizeof(page); ref != 0; left--) {
        if (left == 0 || !load_page(census, &ref)) {
            census->scope = PROF_SCOPE_NONE;
            return;
        }
    }
    sort(census);
}
