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

/* Notes what limits those checks in busy workers: few samples, or the profiler's own cost. */
void prof_note_cpu_limits(prof_diagnosis *diagnosis);

#endif
