/* A handler that goes wrong in each way that the check must notice. It is never run. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void install(void);
void set_hook(void (*function)(void));

static _Thread_local int allocated_on_first_use;
static void (*hook)(void);
static void *kept;

void set_hook(void (*function)(void))
{
    hook = function;
}

static void inner(void)
{
    kept = malloc(1);
}

static void outer(void)
{
    inner();
}

static void each(void (*visit)(void))
{
    visit();
}

static void visitor(void)
{
    fflush(NULL);
}

static void call_hook(void)
{
    hook();
}

static void use_thread_local(void)
{
    allocated_on_first_use++;
}

static void handler(int number)
{
    close(number);
    outer();
    each(visitor);
    call_hook();
    use_thread_local();
}

static void take(const struct sigaction *action)
{
    sigaction(SIGUSR1, action, NULL);
}

void install(void)
{
    struct sigaction action = {0};

    action.sa_handler = handler;
    take(&action);
    puts("Outside the handler, this is no fault.");
}
