/* The console: the page that a browser gets at the mount point. Any thread. */
#ifndef PROF_WEB_CONSOLE_H
#define PROF_WEB_CONSOLE_H

#include "base/buffer.h"

/*
 * Appends the page. Its inline script and style carry `nonce`, which the response's
 * Content-Security-Policy must name, along with `connect-src 'self'` and `img-src data:`.
 * False when out of memory.
 */
bool prof_console_page(prof_buffer *out, const char *nonce);

#endif
