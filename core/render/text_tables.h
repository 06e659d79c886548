/* What the tables of format=text show. text.c decides how many lines each gets. */
#ifndef PROF_RENDER_TEXT_TABLES_H
#define PROF_RENDER_TEXT_TABLES_H

#include "render/screen.h"

/* Begins a screen, and fills its `counts`. False when out of memory; free it either way. */
bool prof_text_sum(prof_screen *page, prof_profile *profile, const prof_view *view);

void prof_text_add_table(prof_screen *page, prof_text_table table);

/* Tells whether the profile is a difference in which no function changed. */
bool prof_text_is_unchanged(const prof_screen *page);

#endif
