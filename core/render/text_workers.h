/* The table of workers in format=text. */
#ifndef PROF_RENDER_TEXT_WORKERS_H
#define PROF_RENDER_TEXT_WORKERS_H

#include "render/screen.h"

/* Sorts the workers, and returns how many to list: in a difference, only those in trouble. */
size_t prof_text_count_workers(prof_screen *page);

void prof_text_add_workers(prof_screen *page);

#endif
