#include "api/since_start.h"

#include "api/launch.h"

bool prof_report_since_start(prof_exchange *exchange, prof_event event)
{
    exchange->params.event = event;
    exchange->params.duration_ns = 0;
    exchange->params.given |= PROF_PARAM(SECONDS);
    exchange->params.typed[PROF_PARAM_SECONDS] = "0";
    return prof_launch_and_report(exchange, PROF_ORIGIN_PROTOCOL, 0);
}
