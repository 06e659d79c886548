/* Answering with a profile. */
#ifndef PROF_HTTP_REPORT_H
#define PROF_HTTP_REPORT_H

#include "http/exchange.h"

/* Pins the capture with this id, or fails with 404 or 410. */
bool prof_find_capture(prof_exchange *exchange, int64_t id, prof_capture **capture);

/* Checks the view against the event, and pins its base. Call it before anything starts or stops. */
bool prof_report_prepare(prof_exchange *exchange, prof_event event);

/* Steps that answer with the exchange's capture: once it has ended, or as it is so far. */
prof_http_handler prof_report_when_finished;
prof_http_handler prof_report_now;

/* Names, filters and renders a loaded profile as the request asks. Only in the render thread. */
bool prof_report_profile(prof_exchange *exchange, prof_profile *profile);

#endif
