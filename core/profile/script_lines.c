#include "profile/script_lines.h"

#include <stdlib.h>
#include <string.h>

/* lua-resty-core implements ngx.md5, ngx.re and their like in Lua. */
bool prof_is_own_script(const char *file)
{
    return file[0] != '\0' && strstr(file, "/resty/core/") == NULL;
}

uint32_t prof_find_own_script(const prof_profile *profile, const uint32_t *sites, uint32_t depth)
{
    uint32_t place = 0;

    while (place < depth && !prof_is_own_script(prof_site_function(profile, sites[place])->file)) {
        place++;
    }
    return place;
}

const prof_function *prof_sample_script(const prof_profile *profile, const prof_sample *sample)
{
    uint32_t place = prof_find_own_script(profile, sample->sites, sample->depth);

    return place < sample->depth ? prof_sample_function(profile, sample, place) : NULL;
}

/* Tells whether `function` is in the interpreter of `language`, such as libluajit or libphp. */
static bool is_in_interpreter(const prof_function *function, const char *language)
{
    return strncmp(function->object_name, "lib", 3) == 0 &&
           strncmp(function->object_name + 3, language, strlen(language)) == 0;
}

/* The first builtin below the frame at `owner`; else the first code outside the interpreter. */
static const char *callee_of(const prof_profile *profile, const prof_sample *sample, uint32_t owner)
{
    const char *language = prof_sample_function(profile, sample, owner)->object_name;
    const char *outside = NULL;

    for (uint32_t depth = owner; depth-- > 0;) {
        const prof_function *function = prof_sample_function(profile, sample, depth);

        if (function->naming == PROF_NAMED_BY_SCRIPT) {
            return function->linker_name[0] != '\0' ? function->linker_name : function->name;
        }
        if (outside != NULL || is_in_interpreter(function, language)) {
            continue;
        }
        if (function->naming != PROF_NAMED_BY_MARKER) {
            outside =
                function->naming == PROF_NAMED_BY_OFFSET ? function->object_name : function->name;
        } else if (depth == 0 &&
                   strcmp(function->name, prof_marker_name(PROF_FRAME_JIT_LUA)) != 0 &&
                   strcmp(function->name, prof_marker_name(PROF_FRAME_JIT_PHP)) != 0) {
            outside = function->name;
        }
    }
    return outside;
}

static bool find_line(const prof_profile *profile, const prof_sample *sample, prof_script_line *at)
{
    uint32_t place = prof_find_own_script(profile, sample->sites, sample->depth);

    if (place == sample->depth) {
        return false;
    }
    const prof_site *site = prof_profile_site(profile, sample->sites[place]);
    *at = (prof_script_line){callee_of(profile, sample, place), site->function, site->line};
    return true;
}

static int compare_lines(const void *left, const void *right)
{
    const prof_script_line_total *a = left;
    const prof_script_line_total *b = right;
    int64_t change_a = llabs(a->total - a->base_total);
    int64_t change_b = llabs(b->total - b->base_total);
    int order = (change_a < change_b) - (change_a > change_b);

    order = order ? order : (a->at.function > b->at.function) - (a->at.function < b->at.function);
    order = order ? order : (a->at.line > b->at.line) - (a->at.line < b->at.line);
    return order ? order
                 : strcmp(a->at.callee != NULL ? a->at.callee : "",
                          b->at.callee != NULL ? b->at.callee : "");
}

bool prof_script_lines_sum(prof_buffer *rows, const prof_profile *profile, const prof_view *view)
{
    prof_map totals = PROF_MAP_OF(prof_script_line_total);

    for (size_t i = 0; profile->has_scripts && i < prof_profile_sample_count(profile); i++) {
        const prof_sample *sample = prof_profile_sample(profile, i);
        prof_script_line at;
        prof_script_line_total *row =
            find_line(profile, sample, &at) ? prof_map_slot(&totals, &at, sizeof(at), NULL) : NULL;

        if (row != NULL) {
            row->at = at;
            row->total += prof_view_weigh(view, sample->amount);
            row->base_total += prof_view_weigh(view, sample->base);
        }
    }
    for (uint32_t i = 0; i < totals.count; i++) {
        const prof_script_line_total *row = prof_map_value(&totals, i);
        if ((row->total | row->base_total) != 0) {
            prof_buffer_append(rows, row, sizeof(*row));
        }
    }
    prof_buffer_sort(rows, sizeof(prof_script_line_total), compare_lines);
    bool failed = totals.failed || rows->failed;
    prof_map_free(&totals);
    return !failed;
}
