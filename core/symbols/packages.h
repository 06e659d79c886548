/* Which Debian package installed a file, by dpkg's own lists. */
#ifndef PROF_SYMBOLS_PACKAGES_H
#define PROF_SYMBOLS_PACKAGES_H

#include <stdint.h>

#include "base/buffer.h"

#define PROF_DPKG_LISTS "/var/lib/dpkg/info"

/*
 * Appends the name of the package whose list in the folder `lists` holds `path`. False if there is
 * none. The likely lists are always read, the others only until prof_now() reaches `deadline`.
 */
bool prof_find_package(const char *lists, const char *path, int64_t deadline, prof_buffer *name);

#endif
