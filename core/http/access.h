/* Who may ask. The server's own access rules have been applied already. */
#ifndef PROF_HTTP_ACCESS_H
#define PROF_HTTP_ACCESS_H

#include "base/error.h"
#include "profiler.h"

/*
 * Checks that `request` may be served. `is_page` says that its answer is only shown, and changes
 * nothing: a link on another site may then open it.
 */
bool prof_access_check(const prof_http_request *request, bool is_page, prof_error *error);

#endif
