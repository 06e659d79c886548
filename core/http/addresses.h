/* The body of a request for symbols: `0x4a1b+0x4c2d`. */
#ifndef PROF_HTTP_ADDRESSES_H
#define PROF_HTTP_ADDRESSES_H

#include "base/error.h"
#include "base/map.h"

/*
 * Adds each address to a set of uint64_t. They are hexadecimal after 0x, or else decimal, and are
 * separated by plus signs or white space. `text` needs no NUL.
 */
bool prof_addresses_parse(const char *text, size_t length, prof_map *addresses, prof_error *error);

#endif
