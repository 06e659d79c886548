/* What is known about the PHP in this process. */
#ifndef PROF_SCRIPTS_PHP_ENGINE_H
#define PROF_SCRIPTS_PHP_ENGINE_H

#include "scripts/runtime.h"

/* The offsets that differ between versions. */
typedef struct {
    unsigned major, minor;
    uint16_t current_frame; /* in zend_executor_globals: current_execute_data */
    uint16_t current_fiber; /* likewise: current_fiber_context, or 0 before there were fibers */
    uint16_t fiber_stack;   /* in zend_fiber_context: stack */
    uint16_t op_count;      /* the others in zend_op_array: last */
    uint16_t ops;           /* opcodes */
    uint16_t file;          /* filename, followed by line_start */
} prof_php_layout;

/* A native function, as the frames that lie in it. Zeroed, it holds none. */
typedef struct {
    prof_frame start;
    uint64_t size;
} prof_php_code;

/* Where the interpreter keeps the op that it runs. Its frame may hold an older one. */
typedef enum {
    PROF_PHP_OP_UNKNOWN,
    PROF_PHP_OP_IN_FRAME,
    PROF_PHP_OP_IN_REGISTER,
} prof_php_op_place;

typedef struct {
    const prof_php_layout *layout;
    uintptr_t globals;
    prof_php_op_place op_place;

    prof_php_code interpreter[2]; /* execute_ex, and the part that the compiler moved out as cold */
    prof_php_code call_function;
    prof_php_code collector;
    prof_php_code compiler[3];

    /* Shared anonymous mappings. One that holds a function is opcache's, and has most others. */
    struct {
        uintptr_t start;
        size_t size;
    } shared[8];
    size_t shared_count;

    /* opcache's generated code runs in the interpreter's frame, and so by its unwinding rules. */
    uintptr_t jit_start;
    size_t jit_size;
    prof_loaded_object object;
    prof_cfi_row interpreter_row;
} prof_php_engine;

extern PROF_INTERNAL prof_php_engine prof_php;

/* Fills prof_php and `report`. False if there is no PHP. Not signal-safe. */
bool prof_php_detect(prof_runtime_report *report);

/* Returns the layout of PHP `major`.`minor`, or NULL. */
const prof_php_layout *prof_php_find_layout(unsigned major, unsigned minor);

#endif
