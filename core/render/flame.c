#include "render/flame.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "render/heading.h"
#include "render/quantity.h"

/* All light enough for dark text. The server's own binary nearly always gets the first. */
static const uint32_t palette[] = {
    0xf6a355, 0x6fb7ee, 0x7fcf8e, 0xb99cf0, 0xf0d262, 0xf28fa6,
    0x5fd0c8, 0xb7d665, 0xe59be0, 0x93a5f5, 0xd3ae8a, 0xf58873,
};

/* Beside scripts, libraries are pale and languages get these. */
static const uint32_t language_palette[] = {0x4fd675, 0xc08bff};

static uint32_t paled(uint32_t colour)
{
    return ((colour >> 1) & 0x7f7f7f) + 0x767676;
}

static bool is_in_library(const prof_function *function)
{
    return function->object_name[0] != '\0';
}

typedef struct {
    double area;
    int64_t self;
    bool is_used;
} site_weight;

static void weigh_sites(prof_flame *flame, const prof_profile *profile, const prof_view *view,
                        site_weight *sites)
{
    for (size_t i = 0; i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        int64_t weight = prof_view_weigh(view, sample->amount);
        int64_t base = prof_view_weigh(view, sample->base);

        flame->total += weight;
        flame->base_total += base;
        sites[sample->sites[0]].self += weight;
        for (uint32_t depth = 0; depth < sample->depth; depth++) {
            sites[sample->sites[depth]].area += (double)weight + (double)base;
            sites[sample->sites[depth]].is_used = true;
        }
    }
}

static bool weigh_libraries(prof_flame *flame, const prof_profile *profile, const prof_view *view)
{
    site_weight *sites = prof_alloc(profile->sites.count, sizeof(*sites));

    if (sites == NULL) {
        return false;
    }
    weigh_sites(flame, profile, view, sites);
    for (uint32_t i = 0; i < profile->sites.count; i++) {
        const prof_function *function = prof_site_function(profile, i);
        prof_flame_library *library =
            sites[i].is_used && is_in_library(function)
                ? prof_map_slot(&flame->libraries, &function->object_name, sizeof(char *), NULL)
                : NULL;
        if (library != NULL) {
            library->name = function->object_name;
            library->is_language = function->naming == PROF_NAMED_BY_SCRIPT;
            library->area += sites[i].area;
            library->self += sites[i].self;
        }
    }
    prof_free(sites);
    return !flame->libraries.failed;
}

static int by_area(const void *left, const void *right)
{
    const prof_flame_library *a = *(const prof_flame_library *const *)left;
    const prof_flame_library *b = *(const prof_flame_library *const *)right;

    return a->area != b->area ? (a->area < b->area ? 1 : -1) : strcmp(a->name, b->name);
}

static bool rank_libraries(prof_flame *flame)
{
    uint32_t count = flame->libraries.count;

    if (count == 0) {
        return true;
    }
    prof_flame_library **ranked = prof_buffer_extend(&flame->ranked, count * sizeof(void *));
    if (ranked == NULL) {
        return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        ranked[i] = prof_map_value(&flame->libraries, i);
    }
    qsort(ranked, count, sizeof(void *), by_area);
    for (uint32_t i = 0; i < count; i++) {
        ranked[i]->rank = i;
        /* When the palette comes round again, the first colour stays with its owner. */
        ranked[i]->colour = palette[i == 0 ? 0 : 1 + (i - 1) % (PROF_COUNT_OF(palette) - 1)];
    }
    uint32_t languages = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (ranked[i]->is_language) {
            ranked[i]->colour = language_palette[languages++ % PROF_COUNT_OF(language_palette)];
        }
    }
    for (uint32_t i = 0; languages > 0 && i < count; i++) {
        ranked[i]->colour = ranked[i]->is_language ? ranked[i]->colour : paled(ranked[i]->colour);
    }
    return true;
}

static void describe_totals(prof_buffer *out, const prof_flame *flame, const prof_profile *profile,
                            const prof_view *view)
{
    prof_unit unit = prof_view_unit(view, profile);
    const char *counted = view->by_count ? prof_events[profile->event].count_type : "total";

    if (profile->base_id != 0) {
        prof_buffer_printf(out, "%s → ", prof_quantity_of(flame->base_total, unit).text);
    }
    prof_buffer_printf(out, "%s %s", prof_quantity_of(flame->total, unit).text, counted);
    if (profile->base_id != 0) {
        prof_buffer_puts(out, " (");
        prof_change_write(out, prof_compare(profile->noise, flame->total, flame->base_total), unit);
        prof_buffer_putc(out, ')');
    }
    if (profile->duration_ns > 0) {
        prof_buffer_printf(out, " over %s%s", prof_time_of(profile->duration_ns).text,
                           profile->running ? " so far" : "");
    }
}

static void describe_capture(prof_buffer *out, const prof_profile *profile)
{
    size_t workers = PROF_ITEM_COUNT(&profile->workers, prof_worker);
    size_t delivered = 0;
    time_t started = (time_t)(profile->started_unix_ns / PROF_SECOND);
    struct tm calendar;
    char date[32];

    for (size_t i = 0; i < workers; i++) {
        delivered += PROF_ITEMS(&profile->workers, prof_worker)[i].delivered;
    }
    prof_buffer_printf(out, " · %zu", delivered);
    if (delivered < workers) {
        prof_buffer_printf(out, " of %zu", workers);
    }
    prof_buffer_puts(out, workers == 1 ? " worker" : " workers");
    if (started > 0 && gmtime_r(&started, &calendar) != NULL &&
        strftime(date, sizeof(date), "%Y-%m-%d %H:%M:%S", &calendar) > 0) {
        prof_buffer_printf(out, " · %s UTC", date);
    }
    if (profile->id != 0) {
        prof_buffer_printf(out, " · capture %" PRIu64, profile->id);
    }
    prof_heading_name_base(out, profile);
}

static void describe_filters(prof_buffer *out, const prof_view *view)
{
    const char *const names[] = {"server", "location", "focus", "ignore"};
    const char *const values[] = {view->server, view->location, view->focus, view->ignore};

    for (size_t i = 0; i < PROF_COUNT_OF(names); i++) {
        if (values[i] != NULL) {
            prof_buffer_printf(out, " · %s=%s", names[i], values[i]);
        }
    }
    if (view->frames != PROF_FRAMES_ALL) {
        prof_buffer_printf(out, " · frames=%s", prof_frames_names[view->frames]);
    }
    if (view->pid != 0) {
        prof_buffer_printf(out, " · pid=%" PRId32, view->pid);
    }
}

bool prof_flame_init(prof_flame *flame, prof_profile *profile, const prof_view *view)
{
    bool named = profile->software != NULL && profile->software[0] != '\0';
    prof_buffer summary = {0};

    *flame = (prof_flame){.libraries = PROF_MAP_OF(prof_flame_library)};
    if (!weigh_libraries(flame, profile, view)) {
        return false;
    }
    describe_totals(&summary, flame, profile, view);
    describe_capture(&summary, profile);
    describe_filters(&summary, view);
    flame->summary = prof_profile_text(profile, prof_buffer_text(&summary));
    flame->title = prof_profile_printf(profile, "%s %s%s%s", prof_events[profile->event].title,
                                       profile->base_id != 0 ? "difference" : "profile",
                                       named ? " · " : "", named ? profile->software : "");

    bool failed = summary.failed || prof_profile_failed(profile);
    prof_buffer_free(&summary);
    return !failed && rank_libraries(flame);
}

void prof_flame_free(prof_flame *flame)
{
    prof_map_free(&flame->libraries);
    prof_buffer_free(&flame->ranked);
}

const prof_flame_library *prof_flame_library_of(const prof_flame *flame,
                                                const prof_function *function)
{
    uint32_t index = prof_map_find(&flame->libraries, &function->object_name, sizeof(char *));

    return index == PROF_NO_INDEX ? NULL : prof_map_value(&flame->libraries, index);
}

void prof_flame_put_integer(prof_buffer *out, int64_t value)
{
    uint64_t bits = value < 0 ? -(uint64_t)value << 1 | 1 : (uint64_t)value << 1;

    for (; bits >= 32; bits /= 32) {
        prof_buffer_putc(out, (char)('?' + bits % 32));
    }
    prof_buffer_putc(out, (char)('_' + bits));
}
