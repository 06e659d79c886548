#include "http/routes/counters.h"

#include <string.h>

#define WIDTH 10
#define TOTAL_WIDTH 12

static void write_remarks(prof_buffer *out, const prof_counted *counted)
{
    if (strcmp(counted->source, "perf") != 0) {
        prof_buffer_printf(out, "  (from %s)", counted->source);
    }
    if (counted->is_user_space_only) {
        prof_buffer_puts(out, "  (user space only)");
    }
    if (counted->counted_share < 1) {
        prof_buffer_printf(out, "  (scaled from %.0f%% of the time)", 100 * counted->counted_share);
    }
}

static void write_totals(prof_buffer *out, const prof_counters_report *report)
{
    double ipc = prof_counts_ipc(&report->total);

    prof_buffer_printf(out, "\n%*s  COUNTER\n", TOTAL_WIDTH,
                       report->is_of_cgroup ? "CGROUP" : "ALL WORKERS");
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        const prof_counter_info *info = &prof_counter_infos[i];
        const prof_counted *counted = &report->total.of[info->counter];
        if (counted->value == PROF_UNKNOWN) {
            prof_buffer_printf(out, "%*s  %s\n", TOTAL_WIDTH, "unavailable", info->name);
            continue;
        }
        prof_stat_column(out, TOTAL_WIDTH, counted->value, info->unit);
        prof_buffer_printf(out, "  %s", info->name);
        write_remarks(out, counted);
        prof_buffer_putc(out, '\n');
        if (info->counter == PROF_COUNTER_INSTRUCTIONS && ipc >= 0) {
            prof_buffer_printf(out, "%*.2f  instructions per cycle\n", TOTAL_WIDTH, ipc);
        }
    }
}

static bool has_column(const prof_counters_report *report, const prof_counter_info *info)
{
    for (size_t i = 0; i < report->stats->worker_count && info->column != NULL; i++) {
        if (report->workers[i].of[info->counter].value != PROF_UNKNOWN) {
            return true;
        }
    }
    return false;
}

static void write_workers(prof_buffer *out, const prof_counters_report *report)
{
    const prof_counter_info *columns[PROF_COUNTER_END];
    size_t count = 0;

    prof_buffer_putc(out, '\n');
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        if (has_column(report, &prof_counter_infos[i])) {
            columns[count++] = &prof_counter_infos[i];
            prof_buffer_printf(out, "%*s", WIDTH, prof_counter_infos[i].column);
        }
    }
    prof_buffer_puts(out, "  WORKER\n");
    for (size_t worker = 0; worker < report->stats->worker_count; worker++) {
        for (size_t i = 0; i < count; i++) {
            prof_stat_column(out, WIDTH, report->workers[worker].of[columns[i]->counter].value,
                             columns[i]->unit);
        }
        prof_stats_report_end_row(out, &report->stats->workers[worker]);
    }
}

/* Notes a counter's reason, and crosses it off for the others that share it. */
static void note_reason(const prof_counters_report *report, const char **reasons, size_t first)
{
    const char *reason = reasons[first];
    prof_buffer names = {0};

    for (size_t i = first; i < PROF_COUNTER_END; i++) {
        if (reasons[i] != NULL && strcmp(reasons[i], reason) == 0) {
            prof_buffer_printf(&names, "%s%s", i > first ? ", " : "", prof_counter_infos[i].name);
            reasons[i] = NULL;
        }
    }
    prof_profile_note(&report->stats->description, "Not counted by perf (%s): %s",
                      prof_buffer_text(&names), reason);
    report->stats->exchange->out.failed |= names.failed;
    prof_buffer_free(&names);
}

bool prof_counters_write_text(const prof_counters_report *report)
{
    prof_buffer *out = &report->stats->exchange->out;
    const char *reasons[PROF_COUNTER_END];

    prof_stats_report_heading(report->stats);
    write_totals(out, report);
    write_workers(out, report);
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        reasons[i] = report->total.of[prof_counter_infos[i].counter].reason;
    }
    for (size_t i = 0; i < PROF_COUNTER_END; i++) {
        if (reasons[i] != NULL) {
            note_reason(report, reasons, i);
        }
    }
    prof_stats_report_notes(report->stats);
    return !out->failed;
}
