/* The address at which a profile can be had again, without a new capture or another time. */
#ifndef PROF_HTTP_PERMALINK_H
#define PROF_HTTP_PERMALINK_H

#include "http/exchange.h"

/*
 * Appends to `out` the route that `exchange` asked for, a space, and the route and query that name
 * its prepared report for good: "/top /profiles/7?format=html". The second is left out for a
 * report that cannot be had again. web/common/address.js reads this.
 */
void prof_permalink_write(prof_buffer *out, const prof_exchange *exchange);

#endif
