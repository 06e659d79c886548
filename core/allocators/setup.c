#include "allocators/setup.h"

#include <string.h>

#include "base/memory.h"
#include "host/host.h"

#define JEMALLOC "LD_PRELOAD=libjemalloc.so.2"

const prof_setup prof_setup_jemalloc_on_demand = {
    "jemalloc",
    "heap captures; it samples only while one runs",
    "libjemalloc2",
    {JEMALLOC, "MALLOC_CONF=prof:true,prof_active:false"},
};

const prof_setup prof_setup_jemalloc_with_alloc = {
    "jemalloc",
    "heap and alloc captures; it samples only while one runs",
    "libjemalloc2",
    {JEMALLOC, "MALLOC_CONF=prof:true,prof_active:false,prof_accum:true"},
};

const prof_setup prof_setup_jemalloc_from_start = {
    "jemalloc",
    "heap and alloc captures, and both since start",
    "libjemalloc2",
    {JEMALLOC, "MALLOC_CONF=prof:true,prof_active:true,prof_accum:true"},
};

const prof_setup prof_setup_tcmalloc = {
    "tcmalloc",
    "heap captures, and the heap since start",
    "libgoogle-perftools4",
    {"LD_PRELOAD=libtcmalloc.so.4", "TCMALLOC_SAMPLE_PARAMETER=524288",
     "TCMALLOC_STACKTRACE_METHOD=libgcc"},
};

static int name_length(const char *variable)
{
    return (int)strcspn(variable, "=");
}

bool prof_setup_hint(prof_error *error, const char *first, const prof_setup *setup)
{
    const char *const *variables = setup->variables;
    prof_buffer text = {0};

    prof_buffer_printf(&text, "%s install %s, add with `systemctl edit %s`:\n    [Service]\n",
                       first, setup->package, prof_process.host.words.service);
    for (size_t i = 0; variables[i] != NULL; i++) {
        prof_buffer_printf(&text, "    Environment=%s\n", variables[i]);
    }
    if (prof_process.host.filters_environment) {
        prof_buffer_puts(&text, "and at the top of nginx.conf, to outlast a binary upgrade:\n");
        for (size_t i = 0; variables[i] != NULL; i++) {
            prof_buffer_printf(&text, "    env %.*s;\n", name_length(variables[i]), variables[i]);
        }
    }
    prof_buffer_printf(&text, "then run `systemctl restart %s`; a reload is not enough.",
                       prof_process.host.words.service);
    prof_hint(error, "%s", text.failed ? first : text.data);
    prof_buffer_free(&text);
    return false;
}

static void describe(prof_json object, const prof_setup *setup)
{
    const char *const *variables = setup->variables;

    prof_json_text(object, "engine", setup->engine);
    prof_json_text(object, "gives", setup->purpose);
    prof_json_printf(object, "install", "apt-get install %s", setup->package);
    prof_json_printf(object, "edit", "systemctl edit %s", prof_process.host.words.service);

    prof_json lines = prof_json_array(object, "systemd");
    prof_json_text(lines, NULL, "[Service]");
    for (size_t i = 0; variables[i] != NULL; i++) {
        prof_json_printf(lines, NULL, "Environment=%s", variables[i]);
    }
    if (prof_process.host.filters_environment) {
        lines = prof_json_array(object, "nginx_conf");
        for (size_t i = 0; variables[i] != NULL; i++) {
            prof_json_printf(lines, NULL, "env %.*s;", name_length(variables[i]), variables[i]);
        }
    }
    prof_json_printf(object, "restart", "systemctl restart %s", prof_process.host.words.service);
}

void prof_setups_describe(prof_json array)
{
    static const prof_setup *const setups[] = {
        &prof_setup_jemalloc_on_demand,
        &prof_setup_jemalloc_with_alloc,
        &prof_setup_jemalloc_from_start,
        &prof_setup_tcmalloc,
    };

    for (size_t i = 0; i < PROF_COUNT_OF(setups); i++) {
        describe(prof_json_object(array, NULL), setups[i]);
    }
}
