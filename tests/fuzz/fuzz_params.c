/* A query or form, which is also tried as the value of each directive. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "fuzz.h"
#include "host/host.h"
#include "http/params.h"
#include "profiler.h"
#include "sampling/engine.h"

static void check_ranges(const prof_params *params)
{
    assert(params->event < PROF_EVENT_ALL_END && params->format < PROF_FORMAT_END);
    assert(params->duration_ns == 0 || params->duration_ns >= PROF_MILLISECOND);
    assert(params->hz >= 0 && params->hz <= 1000);
    assert(params->interval >= 0 && params->interval <= PROF_MAX_PERIOD);
    assert(params->id >= 0 && params->base >= 0 && params->view.pid >= 0);
    assert(params->view.group_count <= PROF_MAX_GROUPS);
    for (prof_param param = 0; param < PROF_PARAM_END; param++) {
        assert((params->given >> param & 1) == (params->typed[param] != NULL));
    }
}

static void try_as_directive(const uint8_t *data, size_t size)
{
    char *value = strndup((const char *)data, size);
    prof_config config;

    prof_config_init(&config);
    for (prof_directive directive = 0; directive < PROF_DIRECTIVE_END; directive++) {
        prof_config_set(&config, directive, value, 1);
    }
    assert(config.memory >= 1 << 20 && config.history >= 1 && config.max_duration_ns > 0);
    free(value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    prof_params params = {0};
    prof_error error = {0};

    prof_config_set(&prof_process.config, PROF_DIRECTIVE_LABEL, "uri", 1);
    if (prof_params_parse(&params, (const char *)data, size, PROF_PARAM(END) - 1, &error)) {
        check_ranges(&params);
    } else {
        assert(error.cause == PROF_BAD_PARAMETER);
        assert(error.message[0] != '\0' && error.hint[0] != '\0');
    }
    prof_params_free(&params);
    try_as_directive(data, size);
    return 0;
}
