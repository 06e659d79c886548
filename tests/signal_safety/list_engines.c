/* Prints the address of each callback that the engine table lets a signal handler reach. */
#include <inttypes.h>
#include <stdio.h>

#include "worker/engines.h"

static void print(uintptr_t function)
{
    if (function != 0) {
        printf("%" PRIxPTR "\n", function);
    }
}

int main(void)
{
    const prof_engine *engine;

    for (uint32_t i = 0; (engine = prof_engine_at(i)) != NULL; i++) {
        if (engine->is_signal_safe) {
            print((uintptr_t)engine->start);
            print((uintptr_t)engine->tick);
            print((uintptr_t)engine->stop);
            print((uintptr_t)engine->snapshot);
            print((uintptr_t)engine->advance);
        }
    }
    return 0;
}
