/* The dynamic loader's list of objects. Any thread may read it; no signal handler may. */
#ifndef PROF_BASE_LOADER_H
#define PROF_BASE_LOADER_H

#include <link.h>
#include <stdint.h>

typedef int prof_loader_visitor(struct dl_phdr_info *info, size_t size, void *context);

/*
 * Calls `visit` for each loaded object, as dl_iterate_phdr does. A fork waits meanwhile, since its
 * child would inherit the loader's lock and hang in dlopen. `visit` must neither call this again
 * nor allocate: a sampled malloc unwinds, and libunwind takes its own lock before the loader's.
 */
int prof_loader_each(prof_loader_visitor *visit, void *context);

/* Returns how many libraries have been unloaded. Until that changes, no address has a new owner. */
uint64_t prof_loader_unloads(void);

#endif
