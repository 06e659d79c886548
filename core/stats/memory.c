#include "stats/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/proc.h"
#include "capture/record.h"
#include "host/host.h"
#include "store/workers.h"

#define PIECE_SIZE PROF_MAX_KEY
#define MOST_PIECES 128

/* glibc walks its free lists with the heap locked, so another thread would not spare the server. */
#define LONG_WALK (10 * PROF_MILLISECOND)
#define REST_PER_WALK 100

static int64_t last_walk_ns;
static int64_t rests_until_ns;

/*
 * PROF_RECORD_REPORT_PART: its counter refers to a PROF_RECORD_REPORT, whose key is the contents.
 * Part 0 is a worker's statistics, and later parts are pieces of its report.
 */
typedef struct {
    int32_t pid;
    uint32_t part;
} part_key;

static bool put_part(prof_capture *capture, uint32_t part, const void *bytes, size_t size)
{
    part_key key = {prof_self.pid, part};
    prof_record_spec contents = {PROF_RECORD_REPORT, bytes, size, 0, part == 0};
    prof_record_spec entry = {PROF_RECORD_REPORT_PART, &key, sizeof(key), 1, part == 0};
    prof_ref ref = prof_table_put(&capture->table, &contents);
    prof_counter *link =
        ref != 0 ? prof_record_counters(prof_table_put(&capture->table, &entry)) : NULL;

    if (link != NULL) {
        *link = ref;
    }
    return link != NULL;
}

static bool get_part(const prof_capture *capture, int32_t pid, uint32_t part, prof_record *contents)
{
    part_key key = {pid, part};
    prof_record_spec entry = {PROF_RECORD_REPORT_PART, &key, sizeof(key), 1, false};
    prof_counter *link = prof_record_counters(prof_table_find(&capture->table, &entry));

    return link != NULL && prof_record_read((prof_ref)*link, PROF_RECORD_REPORT, contents);
}

const char *prof_statistic_name(size_t statistic)
{
    static const char *const names[] = {"rss_bytes", "pss_bytes", "private_dirty_bytes",
                                        "swap_bytes"};

    return statistic < PROF_STATISTIC_TOTALS
               ? names[statistic]
               : prof_allocator_find()->total_names[statistic - PROF_STATISTIC_TOTALS];
}

/*
 * The kernel walks every page for these, which would hold up an event loop. Dumpable workers may
 * read each other's, so there it is left to the render thread.
 */
static bool reader_measures_pages(void)
{
    return prof_process.host.dumpable_directive == NULL;
}

static void measure_pages(pid_t pid, int64_t values[PROF_STATISTICS])
{
    static const char *const fields[] = {"\nRss:", "\nPss:", "\nPrivate_Dirty:", "\nSwap:"};
    char text[2048];

    if (!prof_proc_read(pid, 0, "smaps_rollup", text, sizeof(text))) {
        return;
    }
    for (size_t i = 0; i < PROF_STATISTIC_TOTALS; i++) {
        const char *line = strstr(text, fields[i]);
        if (line != NULL) {
            values[i] = strtoll(line + strlen(fields[i]), NULL, 10) * 1024;
        }
    }
}

static void put_report(prof_capture *capture, const prof_allocator *allocator)
{
    prof_buffer text = {0};
    size_t done = 0;

    allocator->write_report(&text);
    for (uint32_t part = 1; part <= MOST_PIECES && done < text.length; part++) {
        size_t size = text.length - done < PIECE_SIZE ? text.length - done : PIECE_SIZE;
        if (!put_part(capture, part, text.data + done, size)) {
            break;
        }
        done += size;
    }
    if (text.failed || done < text.length) {
        prof_record_note(capture, "A worker's report is cut short: it did not fit in memory.");
    }
    prof_buffer_free(&text);
}

static void set_unknown(int64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        values[i] = -1;
    }
}

/* However often it is asked, a fragmented worker spends at most 1% of its time counting. */
static bool is_resting(prof_capture *capture)
{
    int64_t left = rests_until_ns - prof_now();
    char note[256];

    if (left > 0) {
        snprintf(note, sizeof(note),
                 "Worker %d is so fragmented that counting its heap paused it for %" PRId64
                 " ms. Its allocator's figures are left out for another %" PRId64 " s.",
                 (int)prof_self.pid, last_walk_ns / PROF_MILLISECOND, left / PROF_SECOND + 1);
        prof_record_note(capture, note);
    }
    return left > 0;
}

static void ask_allocator(const prof_session *session, int64_t totals[PROF_MOST_TOTALS])
{
    const prof_allocator *allocator = prof_allocator_find();
    int64_t before = prof_clock_read(CLOCK_THREAD_CPUTIME_ID);

    if (allocator->read_totals != NULL && !allocator->read_totals(totals)) {
        set_unknown(totals, PROF_MOST_TOTALS);
    }
    if ((session->settings.flags & PROF_STATISTICS_FULL) && allocator->write_report != NULL) {
        put_report(session->capture, allocator);
    }
    last_walk_ns = prof_clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    if (allocator->kind == PROF_ALLOCATOR_GLIBC && last_walk_ns > LONG_WALK) {
        rests_until_ns = prof_now() + REST_PER_WALK * last_walk_ns;
    }
}

static bool snapshot(prof_session *session)
{
    int64_t values[PROF_STATISTICS];

    set_unknown(values, PROF_STATISTICS);
    values[PROF_STATISTIC_RSS] = prof_proc_rss(0);
    if (!reader_measures_pages()) {
        measure_pages(0, values);
    }
    if (!is_resting(session->capture)) {
        ask_allocator(session, values + PROF_STATISTIC_TOTALS);
    }
    return put_part(session->capture, 0, values, sizeof(values));
}

void prof_statistics_read(const prof_capture *capture, int32_t pid, int64_t values[PROF_STATISTICS])
{
    prof_record part;

    set_unknown(values, PROF_STATISTICS);
    if (get_part(capture, pid, 0, &part) && part.key_size == PROF_STATISTICS * sizeof(*values)) {
        memcpy(values, part.key, part.key_size);
    }
    if (reader_measures_pages() && prof_worker_is_alive(pid)) {
        measure_pages(pid, values);
    }
    for (size_t i = 0; i < PROF_STATISTICS; i++) {
        values[i] = values[i] >= 0 && values[i] <= PROF_MAX_AMOUNT ? values[i] : -1;
    }
}

void prof_statistics_read_report(const prof_capture *capture, int32_t pid, prof_buffer *out)
{
    prof_record piece;

    for (uint32_t part = 1; part <= MOST_PIECES && get_part(capture, pid, part, &piece); part++) {
        prof_buffer_append(out, piece.key, piece.key_size);
    }
}

static bool check(prof_settings *settings, prof_error *error)
{
    (void)error;
    settings->period = 1;
    return true;
}

/* Only damaged settings give this engine a duration. */
static bool refuse_to_start(prof_session *session)
{
    (void)session;
    return false;
}

const prof_engine prof_statistics_engine = {
    .name = "statistics",
    .events = PROF_EVENT_BIT(PROF_EVENT_MEMORY),
    .is_default = true,
    .lacks_labels = true,
    .check = check,
    .start = refuse_to_start,
    .snapshot = snapshot,
};
