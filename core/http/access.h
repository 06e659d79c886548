/* Who may ask. The server's own access rules have been applied already. */
#ifndef PROF_HTTP_ACCESS_H
#define PROF_HTTP_ACCESS_H

#include "base/error.h"
#include "profiler.h"

bool prof_access_check(const prof_http_request *request, prof_error *error);

#endif
