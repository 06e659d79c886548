/* What the two flame graphs, svg and html, have in common: heading, colours, numbers. */
#ifndef PROF_RENDER_FLAME_H
#define PROF_RENDER_FLAME_H

#include "profile/view.h"

#define PROF_FLAME_MARKER_COLOUR 0xb9bec7U

typedef struct {
    const char *name;
    uint32_t colour;  /* 0xRRGGBB */
    uint32_t rank;    /* 0 for the one that covers most of the graph */
    bool is_language; /* stands for all the scripts in it */
    int64_t self;
    double area;
} prof_flame_library;

/* Its strings belong to the profile. */
typedef struct {
    const char *title;   /* "CPU profile · nginx/1.22.1" */
    const char *summary; /* the total, the duration, the workers and the view's filters */
    int64_t total;
    int64_t base_total;
    prof_map libraries; /* of prof_flame_library, by the address of the name */
    prof_buffer ranked; /* of const prof_flame_library * */
} prof_flame;

/* Works out the heading and the libraries' colours. Free `flame` even if this fails. */
bool prof_flame_init(prof_flame *flame, prof_profile *profile, const prof_view *view);
void prof_flame_free(prof_flame *flame);

/* Returns the library of `function`: NULL for a marker, or for a function in no sample. */
const prof_flame_library *prof_flame_library_of(const prof_flame *flame,
                                                const prof_function *function);

/*
 * Appends `value` to a list that web/common/integers.js reads: in base 32, lowest digit first. '?'
 * to '^' are digits that more follow, and '_' to '~' are last digits. The lowest bit is the sign.
 */
void prof_flame_put_integer(prof_buffer *out, int64_t value);

static inline const prof_flame_library *prof_flame_ranked(const prof_flame *flame, size_t rank)
{
    return PROF_ITEMS(&flame->ranked, const prof_flame_library *)[rank];
}

#endif
