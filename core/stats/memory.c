/*
 * A worker's memory. Only the worker itself can ask its allocator, and httpd's children cannot read
 * each other's /proc, so each one answers a snapshot.
 */
#include "stats/collect.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/proc.h"
#include "capture/record.h"
#include "host/host.h"
#include "store/workers.h"

#define PIECE_SIZE PROF_MAX_KEY
#define MOST_PIECES 128

/* glibc walks its free lists with the heap locked, so another thread would not spare the server. */
#define MOST_BLOCKS_WALKED 40000 /* each is a cache miss, of up to 170 ns */
#define LONG_WALK (10 * PROF_MILLISECOND)
#define REST_PER_WALK 100

static int64_t last_walk_ns;
static int64_t rests_until_ns;

/*
 * The kernel walks every page for these, which would hold up an event loop. Dumpable workers may
 * read each other's, so there it is left to the render thread.
 */
static bool reader_measures_pages(void)
{
    return prof_process.host.dumpable_directive == NULL;
}

/* Fills in the four stats from PROF_STAT_RSS on. */
static void measure_pages(pid_t pid, int64_t *pages)
{
    static const char *const fields[] = {"\nRss:", "\nPss:", "\nPrivate_Dirty:", "\nSwap:"};
    char text[2048];

    if (!prof_proc_read(pid, 0, "smaps_rollup", text, sizeof(text))) {
        return;
    }
    for (size_t i = 0; i < PROF_COUNT_OF(fields); i++) {
        const char *line = strstr(text, fields[i]);
        if (line != NULL) {
            pages[i] = strtoll(line + strlen(fields[i]), NULL, 10) * 1024;
        }
    }
}

/* Each piece is the key of a PROF_RECORD_REPORT, which a PROF_STATS_REPORT refers to. */
static void put_report(prof_capture *capture, const prof_allocator *allocator)
{
    prof_buffer text = {0};
    size_t done = 0;

    allocator->write_report(&text);
    for (unsigned i = 0; i < MOST_PIECES && done < text.length; i++) {
        size_t size = text.length - done < PIECE_SIZE ? text.length - done : PIECE_SIZE;
        prof_record_spec piece = {PROF_RECORD_REPORT, text.data + done, size, 0, false};
        prof_ref ref = prof_table_put(&capture->table, &piece);
        prof_counter *link = ref != 0 ? prof_stats_put(capture, PROF_STATS_REPORT, i, 0) : NULL;
        if (link == NULL) {
            break;
        }
        *link = ref;
        done += size;
    }
    if (text.failed || done < text.length) {
        prof_record_note(capture, "A worker's report is cut short: it did not fit in memory.");
    }
    prof_buffer_free(&text);
}

static bool is_too_fragmented(const prof_session *session)
{
    const prof_allocator *allocator = prof_allocator_find();
    int64_t blocks =
        allocator->estimate_free_blocks != NULL ? allocator->estimate_free_blocks() : 0;
    int walks = session->settings.flags & PROF_STATS_ALLOCATOR_REPORT ? 2 : 1;
    char note[256];

    if (blocks * walks <= MOST_BLOCKS_WALKED) {
        return false;
    }
    snprintf(note, sizeof(note),
             "Worker %d is so fragmented, with roughly %" PRId64 " thousand free blocks, that "
             "counting its heap would pause it. Its allocator's figures are left out%s.",
             (int)prof_self.pid, blocks / 1000,
             blocks <= MOST_BLOCKS_WALKED ? ": ask without detail=full" : "");
    prof_record_note(session->capture, note);
    return true;
}

/* Where the estimate misses free blocks, a worker still spends at most 1% of its time counting. */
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

static void ask_allocator(const prof_session *session)
{
    const prof_allocator *allocator = prof_allocator_find();
    int64_t before = prof_clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t totals[PROF_MOST_TOTALS];

    if (allocator->read_totals != NULL && allocator->read_totals(totals)) {
        for (size_t i = 0; i < PROF_MOST_TOTALS && allocator->total_names[i] != NULL; i++) {
            prof_stat_set(session, PROF_STAT_ALLOCATOR + i, totals[i]);
        }
    }
    if ((session->settings.flags & PROF_STATS_ALLOCATOR_REPORT) &&
        allocator->write_report != NULL) {
        put_report(session->capture, allocator);
    }
    last_walk_ns = prof_clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
    if (allocator->kind == PROF_ALLOCATOR_GLIBC && last_walk_ns > LONG_WALK) {
        rests_until_ns = prof_now() + REST_PER_WALK * last_walk_ns;
    }
}

void prof_stats_snapshot(prof_session *session)
{
    int64_t pages[] = {prof_proc_rss(0), PROF_UNKNOWN, PROF_UNKNOWN, PROF_UNKNOWN};

    if (!reader_measures_pages()) {
        measure_pages(0, pages);
    }
    for (size_t i = 0; i < PROF_COUNT_OF(pages); i++) {
        prof_stat_set(session, PROF_STAT_RSS + i, pages[i]);
    }
    if (!is_resting(session->capture) && !is_too_fragmented(session)) {
        ask_allocator(session);
    }
    prof_stat_set(session, PROF_STAT_ELAPSED_NS, 0);
}

void prof_memory_stats_complete(int32_t pid, int64_t stats[PROF_STAT_END])
{
    if (reader_measures_pages() && prof_worker_is_alive(pid)) {
        measure_pages(pid, stats + PROF_STAT_RSS);
    }
}

void prof_stats_read_allocator_report(const prof_capture *capture, int32_t pid, prof_buffer *out)
{
    prof_record piece;

    for (unsigned i = 0; i < MOST_PIECES; i++) {
        prof_counter *link = prof_stats_find(capture, pid, PROF_STATS_REPORT, i);
        if (link == NULL || !prof_record_read((prof_ref)*link, PROF_RECORD_REPORT, &piece)) {
            break;
        }
        prof_buffer_append(out, piece.key, piece.key_size);
    }
}
