/* The rules about what requests wait for: upstreams, limit_req and threads. */
#ifndef PROF_DIAGNOSE_LATENCY_H
#define PROF_DIAGNOSE_LATENCY_H

#include "diagnose/diagnosis.h"

void prof_check_slow_upstream(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_new_connections(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_limit_req(prof_diagnosis *diagnosis, const prof_rule *rule);
void prof_check_thread_pool(prof_diagnosis *diagnosis, const prof_rule *rule);

#endif
