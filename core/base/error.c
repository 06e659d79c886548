#include "base/error.h"

#include <stdio.h>

bool prof_fail(prof_error *error, prof_cause cause, const char *format, ...)
{
    va_list arguments;

    error->cause = cause;
    error->retry_seconds = 0;
    error->hint[0] = '\0';
    va_start(arguments, format);
    vsnprintf(error->message, sizeof(error->message), format, arguments);
    va_end(arguments);
    return false;
}

bool prof_hint(prof_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(error->hint, sizeof(error->hint), format, arguments);
    va_end(arguments);
    return false;
}

bool prof_fail_no_memory(prof_error *error)
{
    prof_fail(error, PROF_NO_MEMORY, "the worker ran out of memory while answering");
    return prof_hint(error, "Try again; captures that were recorded are still there.");
}

bool prof_fail_damaged(prof_error *error)
{
    prof_fail(error, PROF_DAMAGED, "the profiler's shared memory has been overwritten");
    return prof_hint(error, "Some module writes where it should not. Restart the server to "
                            "profile again; a reload keeps the memory.");
}
