/* Which loaded object holds an address. The find and test functions are signal-safe. */
#ifndef PROF_UNWIND_OBJECTS_H
#define PROF_UNWIND_OBJECTS_H

#include "unwind/image.h"
#include "unwind/unwind.h"

/* Valid while the object stays loaded. Zeroed, it holds no address. */
typedef struct {
    uintptr_t text; /* in memory */
    size_t text_size;
    uint64_t build_hash; /* of its identity */
    uint32_t id;         /* from the registrar, so 0 if that had no room */
    bool is_pcre;        /* so generated code that it calls is a regular expression */
    bool is_musl;        /* which has no unwind tables */
    prof_image image;
    prof_frame_tables tables;
} prof_loaded_object;

/* Resets the table of objects. Without `ask_loader`, acts as if libc lacked _dl_find_object. */
void prof_objects_init(prof_object_registrar registrar, bool ask_loader);
void prof_objects_refresh(void);

/* Finds the object whose code holds `address`. False, with `object` unchanged, if there is none. */
bool prof_objects_find(uintptr_t address, prof_loaded_object *object);

/* Tells whether an object may hold `address`. It reads none, since one might be half unloaded. */
bool prof_objects_may_hold(uintptr_t address);

static inline bool prof_object_holds(const prof_loaded_object *object, uintptr_t address)
{
    return address - object->text < object->text_size;
}

#endif
