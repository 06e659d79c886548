#include "scripts/php/engine.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

#define VERSION_PREFIX "Zend Engine v"
#define ZEND_TO_PHP_MAJOR 4
#define VM_KIND_CALL 1
#define VM_KIND_HYBRID 4
#define ROW_PROBES 8
#define ENOUGH_JUMPS 3

/* clang-format off */
static const prof_php_layout layouts[] = {
    /*     frame  fiber, its stack  op count, ops  file */
    {7, 4,  488,     0,  0,         60,  64,       136},
    {8, 0,  488,     0,  0,         68,  72,       144},
    {8, 1,  488,  1664, 24,         68,  72,       144},
    {8, 2,  488,  1672, 32,         80,  88,       152},
    {8, 3,  488,  1656, 32,         76,  80,       144},
    {8, 4,  488,  1744, 32,         96, 104,       168},
    {8, 5,  512,  1768, 32,         96, 104,       168},
};
/* clang-format on */

/* The start of zend_module_entry, and of the HashTable of them. */
typedef struct {
    uint16_t size;
    uint32_t api;
    uint8_t is_debug;
} module_entry;

typedef struct {
    uint64_t header[2];
    const module_entry *const *first;
    uint32_t count;
} module_table;

prof_php_engine prof_php;

const prof_php_layout *prof_php_find_layout(unsigned major, unsigned minor)
{
    for (size_t i = 0; i < PROF_COUNT_OF(layouts); i++) {
        if (layouts[i].major == major && layouts[i].minor == minor) {
            return &layouts[i];
        }
    }
    return NULL;
}

/* Zend Engine 4.2.1 is PHP 8.2.1. Before 4.0, its last number was always 0. */
static const prof_php_layout *read_version(const char *banner, prof_runtime_report *report)
{
    const char *number = strncmp(banner, VERSION_PREFIX, strlen(VERSION_PREFIX)) == 0
                             ? banner + strlen(VERSION_PREFIX)
                             : "";
    char *rest;
    unsigned major = (unsigned)strtoul(number, &rest, 10) + ZEND_TO_PHP_MAJOR;

    if (*rest != '.') {
        snprintf(report->version, sizeof(report->version), "unknown");
        return NULL;
    }
    unsigned minor = (unsigned)strtoul(rest + 1, &rest, 10);
    snprintf(report->version, sizeof(report->version), "%u.%u%.*s", major, minor,
             major < 8 ? 0 : (int)strcspn(rest, ", \n"), rest);
    return prof_php_find_layout(major, minor);
}

static prof_php_code code_at(uintptr_t address)
{
    prof_loaded_object object;
    uint64_t start;
    uint64_t end;

    if (!prof_objects_find(address, &object) || object.id == 0 ||
        !prof_find_function(&object.tables, address - object.image.bias, &start, &end)) {
        return (prof_php_code){0};
    }
    return (prof_php_code){prof_frame_make(object.id, (uint32_t)start), end - start};
}

static prof_php_code code_of(const char *name)
{
    return code_at((uintptr_t)dlsym(RTLD_DEFAULT, name));
}

static bool find_row(uintptr_t address, prof_cfi_row *row)
{
    const prof_loaded_object *object = &prof_php.object;
    prof_frame_entry entry;

    address -= object->image.bias;
    return prof_find_frame_entry(&object->tables, address, &entry) &&
           prof_cfi_find_row(&object->tables, &entry, address, row);
}

/* The body has the largest frame. One probe could land in an epilogue. */
static void find_interpreter_row(uintptr_t start, size_t size)
{
    prof_cfi_row row;

    for (size_t i = 1; i < ROW_PROBES; i++) {
        if (find_row(start + size * i / ROW_PROBES, &row) &&
            row.cfa_offset > prof_php.interpreter_row.cfa_offset) {
            prof_php.interpreter_row = row;
        }
    }
}

/*
 * Warnings are raised from the cold part, which has no symbol. It is the other function that has
 * the interpreter's frame where jumps enter it. Other bytes can look like one jump, but not
 * several.
 */
static prof_php_code find_cold_part(uintptr_t start, size_t size)
{
    prof_cursor segment = prof_image_bytes(&prof_php.object.image, start);
    prof_php_code last = {0};
    unsigned jumps = 0;

    for (prof_cursor code = prof_cursor_split(&segment, size); code.left > 0;
         prof_cursor_take(&code, PROF_CODE_ALIGNMENT)) {
        prof_branch jump = prof_decode_jump(code);
        prof_cfi_row row;

        if (jump.kind == PROF_BRANCH_DIRECT && jump.address - start >= size &&
            prof_object_holds(&prof_php.object, jump.address) && find_row(jump.address, &row) &&
            row.cfa_offset == prof_php.interpreter_row.cfa_offset) {
            prof_php_code target = code_at(jump.address);

            jumps = target.start == last.start ? jumps + 1 : 1;
            last = target;
            if (jumps == ENOUGH_JUMPS) {
                return target;
            }
        }
    }
    return (prof_php_code){0};
}

/* opcache exports no address. Its code is the executable end of its one shared mapping. */
static void find_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t capacity = 0;
    uintptr_t data_end = 0;

    if (maps == NULL) {
        return;
    }
    while (getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        bool is_code = strncmp(rest, " r-xs ", 6) == 0 || strncmp(rest, " rwxs ", 6) == 0;

        if (is_code && prof_php.jit_size == 0 && start == data_end &&
            strtoull(rest + 6, NULL, 16) != 0) {
            prof_php.jit_start = start;
            prof_php.jit_size = end - start;
        }
        data_end = strncmp(rest, " rw-s ", 6) == 0 || strncmp(rest, " r--s ", 6) == 0 ? end : 0;
        if (data_end != 0 && strstr(rest, " /dev/zero") != NULL &&
            prof_php.shared_count < PROF_COUNT_OF(prof_php.shared)) {
            prof_php.shared[prof_php.shared_count].start = start;
            prof_php.shared[prof_php.shared_count++].size = end - start;
        }
    }
    free(line);
    fclose(maps);
}

static prof_php_op_place find_op_place(void)
{
    int (*vm_kind)(void);

    *(void **)&vm_kind = dlsym(RTLD_DEFAULT, "zend_vm_kind");
    int kind = vm_kind != NULL ? vm_kind() : 0;
    return kind == VM_KIND_HYBRID ? PROF_PHP_OP_IN_REGISTER
           : kind == VM_KIND_CALL ? PROF_PHP_OP_IN_FRAME
                                  : PROF_PHP_OP_UNKNOWN;
}

/* Returns why the frames cannot be read, or NULL. */
static const char *examine(void)
{
    const module_table *modules = dlsym(RTLD_DEFAULT, "module_registry");
    uintptr_t interpreter = (uintptr_t)dlsym(RTLD_DEFAULT, "execute_ex");

    if (prof_php.layout == NULL) {
        return "only versions 7.4 to 8.5 are known";
    }
    prof_php.globals = (uintptr_t)dlsym(RTLD_DEFAULT, "executor_globals");
    if (prof_php.globals == 0) {
        return "it is a thread-safe build";
    }
    if (modules == NULL || modules->count == 0 || (*modules->first)->is_debug) {
        return "it is a debug build";
    }
    prof_php.interpreter[0] = code_at(interpreter);
    if (prof_php.interpreter[0].size == 0 || !prof_objects_find(interpreter, &prof_php.object)) {
        return "its interpreter has no unwinding table";
    }
    find_interpreter_row(interpreter, prof_php.interpreter[0].size);
    prof_php.interpreter[1] = find_cold_part(interpreter, prof_php.interpreter[0].size);
    prof_php.op_place = find_op_place();
    prof_php.call_function = code_of("zend_call_function");
    prof_php.collector = code_of("zend_gc_collect_cycles");
    prof_php.compiler[0] = code_of("compile_file");
    prof_php.compiler[1] = code_of("compile_string");
    prof_php.compiler[2] = code_of("zend_optimize_script");
    find_mappings();
    return NULL;
}

bool prof_php_detect(prof_runtime_report *report)
{
    const char *(*get_version)(void);

    *(void **)&get_version = dlsym(RTLD_DEFAULT, "get_zend_version");
    const char *banner = get_version != NULL ? get_version() : NULL;
    if (banner == NULL) { /* also if it is loaded but was never started */
        return false;
    }
    prof_php = (prof_php_engine){.layout = read_version(banner, report)};
    const char *refusal = examine();
    snprintf(report->refusal, sizeof(report->refusal), "%s", refusal != NULL ? refusal : "");
    return true;
}
