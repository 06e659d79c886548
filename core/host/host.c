#include "host/host.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

prof_process_info prof_process;

static struct stat first_root;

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

void prof_host_name_functions(void)
{
    static atomic_flag is_done = ATOMIC_FLAG_INIT;

    if (prof_process.host.name_functions != NULL && !atomic_flag_test_and_set(&is_done)) {
        prof_process.host.name_functions();
    }
}
