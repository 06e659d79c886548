/* Linked with --wrap: a job runs in the caller's thread, so that an input always does the same. */
#include "base/thread.h"

bool __wrap_prof_thread_spawn(void *(*run)(void *), void *argument, size_t stack_size);

bool __wrap_prof_thread_spawn(void *(*run)(void *), void *argument, size_t stack_size)
{
    (void)stack_size;
    run(argument);
    return true;
}
