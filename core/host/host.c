#include "host/host.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

prof_process_info prof_process;

static struct stat first_root;

static struct {
    pthread_mutex_t lock;
    int64_t read_unix_ns; /* of the configuration that was copied */
    prof_buffer strings;
} places = {.lock = PTHREAD_MUTEX_INITIALIZER};

void prof_host_install(const prof_host *host)
{
    prof_process.host = *host;
    stat("/", &first_root);
}

bool prof_root_has_changed(void)
{
    struct stat root;

    return first_root.st_ino != 0 && stat("/", &root) == 0 &&
           (root.st_dev != first_root.st_dev || root.st_ino != first_root.st_ino);
}

const char *prof_directive_name(prof_directive directive)
{
    return prof_process.host.directive_name != NULL ? prof_process.host.directive_name(directive)
                                                    : prof_directives[directive].name;
}

prof_config_line prof_directive_line(prof_directive directive, const char *value)
{
    prof_config_line line;

    snprintf(line.text, sizeof(line.text), "%s %s%s", prof_directive_name(directive), value,
             prof_process.host.words.line_end);
    return line;
}

void prof_log(prof_log_level level, const char *format, ...)
{
    char line[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    prof_process.host.log(level, line);
}

static void copy_places(void)
{
    prof_buffer_free(&places.strings);
    for (const prof_name *name = prof_process.config.names; name != NULL; name = name->next) {
        const char *server = name->place.server != NULL ? name->place.server->text : "";

        if (name->place.file != NULL && server != NULL) {
            prof_buffer_printf(&places.strings, "%s%c%s%c%s%c%u%c", name->text, 0, server, 0,
                               name->place.file, 0, name->place.line, 0);
        }
    }
    places.read_unix_ns = places.strings.failed ? 0 : prof_process.config.read_unix_ns;
}

void prof_host_read_places(prof_buffer *out)
{
    pthread_mutex_lock(&places.lock);
    prof_buffer_append(out, prof_buffer_text(&places.strings), places.strings.length);
    out->failed |= places.strings.failed;
    pthread_mutex_unlock(&places.lock);
}

void prof_host_name_functions(void)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;

    pthread_mutex_lock(&places.lock);
    if (places.read_unix_ns != prof_process.config.read_unix_ns) {
        copy_places();
    }
    pthread_mutex_unlock(&places.lock);
    if (prof_process.host.name_functions != NULL && !atomic_flag_test_and_set(&is_done)) {
        prof_process.host.name_functions();
    }
}
