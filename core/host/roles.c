/* Names for functions that have no symbol, from what the server knows about them. */
#include "host/host.h"

#include <stdio.h>

#include "store/dictionary.h"
#include "store/workers.h"
#include "unwind/unwind.h"

void prof_name_function(uintptr_t address, const char *module, const char *role)
{
    if (address == 0 || prof_self.slot == NULL) {
        return;
    }
    prof_role_key key = {.function = prof_unwind_locate(address)};

    if (prof_frame_object(key.function) != 0) {
        snprintf(key.name, sizeof(key.name), "[%.70s: %.80s]", module, role);
        prof_dictionary_add_role(&key);
    }
}

void prof_host_name_functions(void)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;

    if (prof_process.host.name_functions != NULL && !atomic_flag_test_and_set(&is_done)) {
        prof_process.host.name_functions();
    }
}
