#ifndef PROF_RENDER_GZIP_H
#define PROF_RENDER_GZIP_H

#include "base/buffer.h"

/* Appends `plain` as one gzip member, favouring speed. False when out of memory. */
bool prof_gzip(prof_buffer *out, const prof_buffer *plain);

#endif
