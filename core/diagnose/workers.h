/* The rules about whole processes: blocked, starved, unevenly loaded, draining or outweighed. */
#ifndef PROF_DIAGNOSE_WORKERS_H
#define PROF_DIAGNOSE_WORKERS_H

#include "diagnose/diagnosis.h"

void prof_check_blocking_call(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_throttling(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_starvation(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_one_worker(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_draining(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_backend(prof_diagnosis *diagnosis, const prof_rule *rule);

#endif
