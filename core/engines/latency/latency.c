/* Divides each request's wall time among what it was doing. */
#include "profiler.h"

volatile bool prof_latency_wanted;

void prof_latency_end(const prof_request_info *request, int status)
{
    (void)request;
    (void)status;
}
