/* Trouble for which there is no rule, and limits of the rules. Each keeps "healthy" unsaid. */
#ifndef PROF_DIAGNOSE_CAVEATS_H
#define PROF_DIAGNOSE_CAVEATS_H

#include "diagnose/diagnosis.h"

/* Adds the notes, and sets `is_partial` and `is_saturated`. Call it after the rules. */
void prof_note_caveats(prof_diagnosis *diagnosis);

#endif
