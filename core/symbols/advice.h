/* The notes that say why frames have no name, and what would give them one. */
#ifndef PROF_SYMBOLS_ADVICE_H
#define PROF_SYMBOLS_ADVICE_H

#include "symbols/sources.h"

/* How the note begins that only formats with lines need. */
#define PROF_LINES_NOTE "Line numbers are incomplete"

/* How much of one object got names. Weights are samples, counted once for each frame. */
typedef struct {
    const prof_object *object;
    prof_sources_report report;
    double weight;
    double unnamed_weight;
    size_t unnamed_sites;
} prof_object_outcome;

/* Adds notes on the objects that lack names or lines. Sorts `outcomes`. False without memory. */
bool prof_advise(prof_profile *profile, prof_object_outcome *outcomes, size_t count);

#endif
