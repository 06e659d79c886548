/*
 * Stores what all captures refer to: objects and the roles of functions. Each
 * function returns the id of its argument, or 0 if the dictionary is full. An id means the same in
 * every worker and lasts as long as the region.
 */
#ifndef PROF_STORE_DICTIONARY_H
#define PROF_STORE_DICTIONARY_H

#include "store/table.h"
#include "unwind/frame.h"

typedef struct {
    prof_object_identity identity;
    char path[PROF_MAX_OBJECT_PATH]; /* only the used part is stored */
} prof_object_key;

typedef struct {
    prof_frame function; /* its first instruction */
    char name[160];
} prof_role_key;

uint32_t prof_dictionary_add_object(const prof_object_identity *identity, const char *path);
uint32_t prof_dictionary_add_role(const prof_role_key *role);

/*
 * Stores the name of an operator's label, which a capture may still have after a reload has removed
 * the label.
 */
uint32_t prof_dictionary_add_label(const char *name);
bool prof_dictionary_has_label(const char *name);

#endif
