/* Names for functions that have no symbol, from what the server knows about them. */
#include "profiler.h"

#include <string.h>

#include "base/text.h"
#include "store/dictionary.h"
#include "store/workers.h"
#include "unwind/unwind.h"

#define REMEMBERED_BITS 10

static _Atomic uintptr_t already_named[1 << REMEMBERED_BITS];

PROF_SELDOM static void add_role(uintptr_t address, const char *module, const char *role)
{
    prof_role_key key = {.function = prof_unwind_locate(address)};
    prof_record object;

    if (!prof_record_read(prof_frame_object(key.function), PROF_RECORD_OBJECT, &object) ||
        object.key_size < offsetof(prof_object_key, path)) {
        return;
    }
    const char *file = prof_text_file_name(object.key + offsetof(prof_object_key, path));
    size_t length = module != NULL ? strlen(module) : strcspn(file, ".");

    char *end =
        stpncpy(stpcpy(key.name, "["), module != NULL ? module : file, length < 70 ? length : 70);

    stpcpy(stpncpy(stpcpy(end, ": "), role, 80), "]");
    prof_dictionary_add_role(&key);
}

void prof_name_function(uintptr_t address, const char *module, const char *role)
{
    _Atomic uintptr_t *named = &already_named[prof_hash_index(address, REMEMBERED_BITS)];

    if (address != 0 && atomic_load_explicit(named, memory_order_relaxed) != address &&
        prof_is_worker()) {
        *named = address;
        add_role(address, module, role);
    }
}

size_t prof_list_callers(uintptr_t *functions, size_t capacity)
{
    return prof_is_worker() ? prof_unwind_functions(functions, capacity) : 0;
}
