/* Hints for code that runs for every request or allocation. */
#ifndef PROF_BASE_ATTRIBUTES_H
#define PROF_BASE_ATTRIBUTES_H

/* Lets another file reach a variable without the loader's table. */
#define PROF_INTERNAL __attribute__((visibility("hidden")))

/* Keeps a rare case apart, so that the common one in its caller needs no stack frame. */
#define PROF_SELDOM __attribute__((noinline))

#endif
