#include "http/routes.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"

/* clang-format off */
static const prof_route *const families[] = {
    prof_capture_routes,
    prof_history_routes,
    prof_recent_routes,
    prof_memory_routes,
    prof_status_routes,
    prof_metrics_routes,
    prof_sched_routes,
    prof_counters_routes,
    prof_go_routes,
    prof_gperftools_routes,
    prof_help_routes,
};
/* clang-format on */

/* In the order of prof_method's bits. */
static const char *const method_names[] = {"GET", "HEAD", "POST", "DELETE", "OPTIONS"};

const prof_route *prof_route_at(size_t index)
{
    for (size_t family = 0; family < PROF_COUNT_OF(families); family++) {
        for (const prof_route *route = families[family]; route->path != NULL; route++) {
            if (index-- == 0) {
                return route;
            }
        }
    }
    return NULL;
}

const prof_route *prof_route_find(const char *path, const char **argument)
{
    const prof_route *route;

    for (size_t i = 0; (route = prof_route_at(i)) != NULL; i++) {
        size_t fixed = strcspn(route->path, "{");
        if (strncasecmp(route->path, path, fixed) != 0) {
            continue;
        }
        const char *rest = path + fixed;
        if (route->path[fixed] == '\0' ? *rest == '\0'
                                       : *rest != '\0' && strchr(rest, '/') == NULL) {
            *argument = *rest != '\0' ? rest : NULL;
            return route;
        }
    }
    return NULL;
}

prof_method prof_method_find(const char *name)
{
    for (size_t i = 0; i < PROF_COUNT_OF(method_names); i++) {
        if (strcmp(name, method_names[i]) == 0) {
            return 1U << i;
        }
    }
    return 0;
}

void prof_methods_list(prof_buffer *out, unsigned methods)
{
    const char *separator = "";

    for (size_t i = 0; i < PROF_COUNT_OF(method_names); i++) {
        if (methods >> i & 1) {
            prof_buffer_printf(out, "%s%s", separator, method_names[i]);
            separator = ", ";
        }
    }
}
