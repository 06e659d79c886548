#include "symbols/demangle.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* The demangler recurses and keeps its tables on the stack, both in proportion to its input. */
#define MAX_MANGLED_LENGTH 1024
#define MAX_READABLE_LENGTH 4096
#define STATUS_NO_MEMORY (-1)

static void search(prof_demangler *demangler)
{
    void *function = dlsym(RTLD_DEFAULT, "__cxa_demangle");

    if (function == NULL) {
        demangler->library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    }
    if (demangler->library != NULL) {
        function = dlsym(demangler->library, "__cxa_demangle");
    }
    memcpy(&demangler->function, &function, sizeof(function));
    demangler->searched = true;
}

void prof_demangle(prof_demangler *demangler, const char *name, prof_buffer *out)
{
    size_t length = strcspn(name, "@");
    char *readable = NULL;
    int status = 0;

    /* Without the prefix, a C function called `f` would be taken for the type `float`. */
    if (strncmp(name, "_Z", 2) == 0 && length <= MAX_MANGLED_LENGTH) {
        char mangled[MAX_MANGLED_LENGTH + 1] = "";

        memcpy(mangled, name, length);
        if (!demangler->searched) {
            search(demangler);
        }
        if (demangler->function != NULL) {
            readable = demangler->function(mangled, NULL, NULL, &status);
        }
    }
    if (readable != NULL && strlen(readable) <= MAX_READABLE_LENGTH) {
        prof_buffer_puts(out, readable);
        name += length;
    }
    prof_buffer_puts(out, name);
    out->failed |= status == STATUS_NO_MEMORY;
    free(readable);
}

void prof_demangler_close(prof_demangler *demangler)
{
    if (demangler->library != NULL) {
        dlclose(demangler->library);
    }
}
