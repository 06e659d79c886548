/* The checks of the rules that read where the CPU went. */
#ifndef PROF_DIAGNOSE_CPU_H
#define PROF_DIAGNOSE_CPU_H

#include "diagnose/diagnosis.h"

void prof_check_handshakes(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_compression(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_regex(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_password_hashing(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_htaccess(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_waf(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_script_function(prof_diagnosis *diagnosis, const prof_rule *rule);

/* Finds nothing, but notes if the workers were busy and the samples too few for those checks. */
void prof_note_few_samples(prof_diagnosis *diagnosis);

#endif
