/* The rules about memory that runs out: the workers' own, and the server's shared zones. */
#ifndef PROF_DIAGNOSE_MEMORY_H
#define PROF_DIAGNOSE_MEMORY_H

#include "diagnose/diagnosis.h"

void prof_check_leak(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_zones(prof_diagnosis *diagnosis, const prof_rule *rule);

#endif
