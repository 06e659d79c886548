/* What the tables of format=text show. */
#include "render/screen.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "profile/waiters.h"

static prof_quantity per_request(const prof_screen *page, const prof_label_total *sum)
{
    if (sum->requests <= 0 || sum->total == 0) {
        return PROF_NO_QUANTITY;
    }
    double each = (double)sum->total / (double)sum->requests;
    prof_quantity text = prof_screen_amount(page, llround(each));
    if (fabs(each) < 10) {
        static const char *const suffixes[] = {
            [PROF_UNIT_NANOSECONDS] = " ns", [PROF_UNIT_BYTES] = " B", [PROF_UNIT_COUNT] = ""};
        snprintf(text.text, sizeof(text.text), "%.2g%s", each, suffixes[page->unit]);
    }
    return text;
}

/* The values of the view's groups, or with no `labels` their titles. */
static const char *join_groups(prof_screen *page, const prof_labels *labels)
{
    prof_buffer text = {0};

    for (size_t i = 0; i < page->view->group_count; i++) {
        prof_group group = page->view->groups[i];
        prof_buffer_printf(&text, "%s%s", i > 0 ? ", " : "",
                           labels != NULL ? prof_label_text(page->profile, labels, group)
                                          : prof_group_name(page->view, group));
    }
    for (size_t i = 0; labels == NULL && i < text.length; i++) {
        text.data[i] = (char)toupper((unsigned char)text.data[i]);
    }
    page->rows.failed |= text.failed;
    const char *joined = prof_profile_text(page->profile, prof_buffer_text(&text));
    prof_buffer_free(&text);
    return joined;
}

prof_table_row prof_text_label_row(const prof_screen *page, const prof_label_total *sum)
{
    prof_table_row row = prof_screen_weigh_row(page, sum->total, sum->base_total);

    if (!page->is_difference) {
        row.figures[2] =
            sum->requests > 0 ? prof_quantity_of(sum->requests, PROF_UNIT_COUNT) : PROF_NO_QUANTITY;
        row.figures[3] = per_request(page, sum);
    } else if (sum->requests > 0 && sum->base_requests > 0) {
        double before = (double)sum->base_total / (double)sum->base_requests;
        prof_change change = prof_compare_per_request(
            page->profile->noise, sum->total, sum->requests, sum->base_total, sum->base_requests);

        row.figures[3] = prof_growth_of(before, (double)sum->total / (double)sum->requests);
        row.margins[1] = (prof_table_margin){PROF_NO_QUANTITY, change.is_chance};
        if (before > 0) {
            snprintf(row.margins[1].size.text, sizeof(row.margins[1].size.text),
                     change.margin < 100 * before ? "%.1f%%" : ">9999%%",
                     100 * change.margin / before);
        }
    } else {
        row.figures[3] = PROF_NO_QUANTITY;
    }
    return row;
}

prof_table_row prof_text_label_titles(const prof_screen *page)
{
    prof_table_row titles = prof_screen_weigh_titles(page);

    if (!page->is_difference) {
        titles.figures[2] = (prof_quantity){"REQUESTS"};
    }
    titles.figures[3] = (prof_quantity){"PER REQ"};
    return titles;
}

static void add_groups(prof_screen *page)
{
    const prof_label_total *sums = PROF_ITEMS(&page->summary.groups, prof_label_total);
    prof_table_row titles = prof_text_label_titles(page);

    titles.name = join_groups(page, NULL);
    prof_screen_begin_table(page, PROF_TEXT_GROUPS, titles);
    for (size_t i = 0; i < page->counts[PROF_TEXT_GROUPS]; i++) {
        if (prof_screen_has_room(page, sums[i].total, sums[i].base_total)) {
            prof_table_row row = prof_text_label_row(page, &sums[i]);
            row.name = join_groups(page, &sums[i].labels);
            prof_screen_add_row(page, row);
        }
    }
    prof_screen_end_table(page, "groups");
}

/* "sleep in usleep", from "[wait: sleep]". */
static const char *waited_for(prof_screen *page, const prof_waiter *waiter)
{
    const char *space = strchr(waiter->kind, ' ');
    const char *kind = space != NULL ? space + 1 : waiter->kind;

    return prof_profile_printf(
        page->profile, "%.*s%s%s", (int)strlen(kind) - (space != NULL && *kind != '\0'), kind,
        waiter->call != NULL ? " in " : "", waiter->call != NULL ? waiter->call : "");
}

static void add_waiters(prof_screen *page)
{
    const prof_waiter_total *sums = PROF_ITEMS(&page->waiters, prof_waiter_total);
    prof_table_row titles = prof_screen_weigh_titles(page);

    titles.name = "WAITING FUNCTION";
    titles.detail = "WAITS FOR";
    prof_screen_begin_table(page, PROF_TEXT_WAITERS, titles);
    for (size_t i = 0; i < page->counts[PROF_TEXT_WAITERS]; i++) {
        if (!prof_screen_has_room(page, sums[i].total, sums[i].base_total)) {
            continue;
        }
        prof_table_row row = prof_screen_weigh_row(page, sums[i].total, sums[i].base_total);
        row.name = sums[i].waiter.function != NULL ? sums[i].waiter.function : "(no stack)";
        row.detail = waited_for(page, &sums[i].waiter);
        row.is_function = sums[i].waiter.function != NULL;
        prof_screen_add_row(page, row);
    }
    prof_screen_end_table(page, "waits");
}

static void add_code(prof_screen *page, prof_text_table table, const prof_buffer *totals)
{
    const prof_code_total *sums = PROF_ITEMS(totals, prof_code_total);
    prof_table_row titles = {.figures = {{"SELF %"}, {"SELF"}, {"TOTAL %"}, {"TOTAL"}}};

    if (page->is_difference) {
        titles = (prof_table_row){.figures = {{"SELF+/-"}, {"BEFORE"}, {"AFTER"}, {"TOTAL+/-"}}};
    }
    titles.name = table == PROF_TEXT_LIBRARIES ? "LIBRARY"
                  : table == PROF_TEXT_SCRIPTS ? "SCRIPT FUNCTION"
                  : page->scripts.length > 0   ? "NATIVE FUNCTION"
                                               : "FUNCTION";
    titles.detail = table == PROF_TEXT_FUNCTIONS ? "LIBRARY" : NULL;
    prof_screen_begin_table(page, table, titles);
    for (size_t i = 0; i < page->counts[table]; i++) {
        if (!prof_screen_has_room(page, sums[i].self, sums[i].base_self)) {
            continue;
        }
        prof_table_row row = prof_screen_weigh_row(page, sums[i].self, sums[i].base_self);
        if (page->is_difference) {
            prof_screen_end_with_change(page, &row, sums[i].total, sums[i].base_total);
        } else {
            row.figures[2] = prof_screen_share(page, sums[i].total);
            row.figures[3] = prof_screen_amount(page, sums[i].total);
        }
        row.name = sums[i].name;
        row.detail = sums[i].object_name[0] != '\0' ? sums[i].object_name : NULL;
        if (sums[i].caller != NULL) {
            /* Its name begins with its library. */
            row.name = prof_profile_printf(page->profile, "%s in %s%s", row.name, sums[i].caller,
                                           sums[i].has_other_callers ? " and others" : "");
            row.detail = NULL;
        }
        row.is_function = true;
        row.is_script = sums[i].naming == PROF_NAMED_BY_SCRIPT;
        prof_screen_add_row(page, row);
    }
    prof_screen_end_table(page, table == PROF_TEXT_LIBRARIES ? "libraries" : "functions");
}

/* The server itself, or what starts its processes and threads: every stack passes through them. */
static bool is_framework(const prof_profile *profile, const char *object_name)
{
    static const char *const prefixes[] = {"libc.",      "libc-",   "ld-musl-",
                                           "libpthread", "libapr-", "mod_mpm_"};

    for (size_t i = 0; i < PROF_COUNT_OF(prefixes); i++) {
        if (strncmp(object_name, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    for (uint32_t i = 0; i < profile->objects.count; i++) {
        if (prof_profile_object(profile, i)->name == object_name) {
            return prof_profile_object(profile, i)->identity.is_main;
        }
    }
    return false;
}

/* Drops `main` and its like, which only pass calls on. A module's or a library's callers stay. */
static void drop_trunk(const prof_profile *profile, prof_buffer *functions)
{
    prof_code_total *rows = PROF_ITEMS(functions, prof_code_total);
    size_t kept = 0;

    for (size_t i = 0; i < PROF_ITEM_COUNT(functions, prof_code_total); i++) {
        if (rows[i].self != rows[i].base_self || !is_framework(profile, rows[i].object_name)) {
            rows[kept++] = rows[i];
        }
    }
    prof_buffer_truncate(functions, kept * sizeof(*rows));
}

/* What did not change sorts last, and is left out. */
static size_t count_changed(const prof_buffer *totals)
{
    const prof_code_total *sums = PROF_ITEMS(totals, prof_code_total);
    size_t count = 0;

    while (count < PROF_ITEM_COUNT(totals, prof_code_total) &&
           (sums[count].self != sums[count].base_self ||
            sums[count].total != sums[count].base_total)) {
        count++;
    }
    return count;
}

bool prof_text_sum(prof_screen *page, prof_profile *profile, const prof_view *view)
{
    const prof_summary *summary = &page->summary;

    *page = (prof_screen){
        .profile = profile,
        .view = view,
        .unit = prof_view_unit(view, profile),
        .is_difference = profile->base_id != 0,
    };
    if (!prof_summary_build(&page->summary, profile, view) || !prof_text_sum_scripts(page) ||
        !prof_text_sum_locations(page) ||
        (prof_profile_is_of_waits(profile) && !prof_waiters_sum(&page->waiters, profile, view))) {
        return false;
    }
    drop_trunk(profile, &page->summary.functions);
    page->counts[PROF_TEXT_GROUPS] = PROF_ITEM_COUNT(&summary->groups, prof_label_total);
    page->counts[PROF_TEXT_WORKERS] = prof_text_count_workers(page);
    page->counts[PROF_TEXT_WAITERS] = PROF_ITEM_COUNT(&page->waiters, prof_waiter_total);
    page->counts[PROF_TEXT_LIBRARIES] = count_changed(&summary->libraries);
    /* Among waits no function has self time, so that table would only list main and its like. */
    page->counts[PROF_TEXT_FUNCTIONS] =
        prof_profile_is_of_waits(page->profile) ? 0 : count_changed(&summary->functions);
    page->counts[PROF_TEXT_SCRIPTS] = count_changed(&page->scripts);
    if (view->frames == PROF_FRAMES_SCRIPT && page->scripts.length > 0) {
        page->counts[PROF_TEXT_LIBRARIES] = page->counts[PROF_TEXT_FUNCTIONS] = 0;
    }
    return true;
}

void prof_text_add_table(prof_screen *page, prof_text_table table)
{
    const prof_summary *summary = &page->summary;

    if (table == PROF_TEXT_LOCATIONS) {
        prof_text_add_locations(page);
    } else if (table == PROF_TEXT_GROUPS) {
        add_groups(page);
    } else if (table == PROF_TEXT_SCRIPTS) {
        add_code(page, table, &page->scripts);
    } else if (table == PROF_TEXT_SCRIPT_LINES) {
        prof_text_add_script_lines(page);
    } else if (table == PROF_TEXT_WAITERS) {
        add_waiters(page);
    } else if (table == PROF_TEXT_WORKERS) {
        prof_text_add_workers(page);
    } else {
        add_code(page, table,
                 table == PROF_TEXT_FUNCTIONS ? &summary->functions : &summary->libraries);
    }
}

bool prof_text_is_unchanged(const prof_screen *page)
{
    return page->is_difference && count_changed(&page->summary.functions) == 0 &&
           count_changed(&page->scripts) == 0;
}
