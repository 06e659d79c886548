#include "scripts/php/calls.h"

#define CALL_TOP (1U << 17)
#define CALL_CLOSURE (1U << 22)
#define VIA_TRAMPOLINE (1U << 18)
#define OP_SIZE 32
#define OP_LINE 24
#define CLASS_NAME 8
#define USER_CLASS 2 /* a class's first byte */
#define LARGEST_FUNCTION 184

#define STRING_TYPE 6
#define STRING_TYPE_MASK 0xfffffc0fU /* the high bits are the collector's, and 0 in a string */
#define STRING_PERMANENT 0x140U      /* interned, and not for one request */
#define LONGEST_STRING 65536

enum {
    BUILTIN = 1,
    USER_FUNCTION = 2,
    EVAL_CODE = 4,
};

/* The start of each of PHP's structures, as far as it is the same in every version. */
typedef struct {
    uintptr_t op;
    uintptr_t unused[2];
    uintptr_t function;
    uintptr_t object;
    uint32_t flags;
    uintptr_t caller;
} execute_data;

typedef union {
    struct {
        uint8_t type;
        uint32_t flags;
        uintptr_t name;
        uintptr_t class;
    } common;
    uint8_t bytes[LARGEST_FUNCTION];
} zend_function;

typedef struct {
    uint32_t references;
    uint32_t type;
    uint64_t hash;
    uint64_t length;
    char start[8];
} zend_string;

typedef struct {
    prof_script_text text;
    zend_string head;
    char last;
} string;

/* The last function that was read, since a recursion repeats it. */
typedef struct {
    uintptr_t address;
    prof_frame frame; /* without a line */
    bool is_builtin;
    uintptr_t ops;
    uint32_t op_count;
} function;

/* Freeing a string overwrites its type with half a pointer. */
static bool read_string(prof_script_walk *walk, uintptr_t address, string *out)
{
    char end[2];

    if (!prof_script_read(walk, address, &out->head, sizeof(out->head)) ||
        (out->head.type & STRING_TYPE_MASK) != STRING_TYPE ||
        out->head.length - 1 >= LONGEST_STRING) {
        return false;
    }
    out->text = (prof_script_text){address + offsetof(zend_string, start), out->head.length};
    if (!prof_script_read(walk, out->text.address + out->text.length - 1, end, sizeof(end))) {
        return false;
    }
    out->last = end[0];
    return end[1] == '\0';
}

/* An anonymous class has a NUL before the place of its definition, which ends the name there. */
static bool read_scope(prof_script_walk *walk, uintptr_t class, prof_script_function *out)
{
    uintptr_t address;
    string name;

    if (class == 0) {
        return true;
    }
    if (!prof_script_read(walk, class + CLASS_NAME, &address, sizeof(address)) ||
        !read_string(walk, address, &name)) {
        return false;
    }
    out->scope = name.text;
    return true;
}

static bool is_user_class(prof_script_walk *walk, uintptr_t class)
{
    uint8_t type;

    return prof_script_read(walk, class, &type, sizeof(type)) && type == USER_CLASS;
}

static prof_frame builtin_frame(prof_script_walk *walk, const zend_function *raw, bool is_closure)
{
    prof_script_function described = {0};
    string name;

    if (raw->common.name == 0) { /* PHP's own, such as the bottom of a fiber */
        return 0;
    }
    if (!read_string(walk, raw->common.name, &name) ||
        !read_scope(walk, raw->common.class, &described)) {
        return PROF_FRAME_SCRIPT_UNREADABLE;
    }
    /* A closure around __call bears the name that was asked for, which is a value. */
    if ((name.head.type & STRING_PERMANENT) != STRING_PERMANENT ||
        is_user_class(walk, raw->common.class)) { /* opcache makes literals permanent too */
        return 0;
    }
    /* In a builtin class, such a closure looks like one around a real method. */
    described.name =
        is_closure && raw->common.class != 0 ? PROF_SCRIPT_LITERAL("{closure}") : name.text;
    return prof_script_frame(walk, &described, 0);
}

/* Any other name is a URL, which may hold a password, or the script itself. */
static prof_script_text shown_file(const string *file)
{
    bool is_path = file->head.start[0] == '/' || memcmp(file->head.start, "phar://", 7) == 0;

    return is_path ? file->text : PROF_SCRIPT_LITERAL("[stream]");
}

static prof_frame user_frame(prof_script_walk *walk, const zend_function *raw)
{
    const uint8_t *source = raw->bytes + prof_php.layout->file;
    prof_script_function described = {0};
    uintptr_t address;
    string file;
    string name;

    memcpy(&address, source, sizeof(address));
    if (!read_string(walk, address, &file)) {
        return PROF_FRAME_SCRIPT_UNREADABLE;
    }
    described.file = shown_file(&file);
    if (raw->common.name == 0) {
        return prof_script_frame(walk, &described, 0);
    }
    if (!read_string(walk, raw->common.name, &name)) {
        return PROF_FRAME_SCRIPT_UNREADABLE;
    }
    memcpy(&described.first_line, source + sizeof(address), sizeof(described.first_line));
    /* Since 8.4 a closure's name repeats its file, and its class is whatever it was bound to. */
    described.name = name.last == '}' ? PROF_SCRIPT_LITERAL("{closure}") : name.text;
    return name.last == '}' || read_scope(walk, raw->common.class, &described)
               ? prof_script_frame(walk, &described, 0)
               : PROF_FRAME_SCRIPT_UNREADABLE;
}

static void check_cache(prof_script_walk *walk, uintptr_t address)
{
    for (size_t i = 0; i < prof_php.shared_count; i++) {
        if (address - prof_php.shared[i].start < prof_php.shared[i].size) {
            prof_script_check_mapping(walk, prof_php.shared[i].start, prof_php.shared[i].size);
        }
    }
}

static function read_function(prof_script_walk *walk, uintptr_t address, bool is_closure)
{
    const prof_php_layout *layout = prof_php.layout;
    function found = {.address = address, .frame = PROF_FRAME_SCRIPT_UNREADABLE};
    zend_function raw;

    check_cache(walk, address);
    if (!prof_script_read(walk, address, &raw, sizeof(raw.common))) {
        return found;
    }
    uint8_t type = raw.common.type;
    found.is_builtin = type == BUILTIN;
    if (type != BUILTIN && type != USER_FUNCTION && type != EVAL_CODE) {
        return found;
    }
    if (raw.common.flags & VIA_TRAMPOLINE) { /* on the way to __call, and named by a value */
        found.frame = 0;
    } else if (type == BUILTIN) {
        found.frame = builtin_frame(walk, &raw, is_closure);
    } else if (prof_script_read(walk, address, &raw,
                                layout->file + sizeof(uintptr_t) + sizeof(uint32_t))) {
        found.frame = user_frame(walk, &raw);
        memcpy(&found.ops, raw.bytes + layout->ops, sizeof(found.ops));
        memcpy(&found.op_count, raw.bytes + layout->op_count, sizeof(found.op_count));
    }
    return found;
}

/* During a call, a return or an exception, `op` may be another function's, or freed. */
static prof_frame frame_at(prof_script_walk *walk, const function *running, uintptr_t op)
{
    uintptr_t offset = op - running->ops;
    uint32_t line;

    if (prof_frame_kind_of(running->frame) == PROF_SCRIPT_FRAME && offset % OP_SIZE == 0 &&
        offset / OP_SIZE < running->op_count &&
        prof_script_read(walk, op + OP_LINE, &line, sizeof(line))) {
        return prof_frame_make_script(prof_frame_function(running->frame), line);
    }
    return running->frame;
}

static void add(prof_php_calls *calls, prof_frame frame, prof_php_entry entry)
{
    calls->frames[calls->count] = frame;
    calls->entries[calls->count++] = entry;
}

void prof_php_read_calls(prof_script_walk *walk, uintptr_t address, uintptr_t op,
                         prof_php_calls *calls)
{
    function running = {0};
    execute_data call;

    calls->count = 0;
    for (size_t steps = 1; address != 0; address = call.caller, op = PROF_PHP_SAVED_OP) {
        if (steps++ == PROF_MAX_DEPTH) {
            add(calls, PROF_FRAME_TRUNCATED, PROF_PHP_INTERPRETER);
            break;
        }
        if (address % sizeof(uintptr_t) != 0 ||
            !prof_script_read(walk, address, &call, sizeof(call))) {
            add(calls, PROF_FRAME_SCRIPT_UNREADABLE, PROF_PHP_INTERPRETER);
            break;
        }
        if (call.function == 0) { /* a placeholder, as under `yield from` */
            continue;
        }
        if (call.function != running.address) {
            running = read_function(walk, call.function, call.flags & CALL_CLOSURE);
        }
        prof_php_entry entry = running.is_builtin ? PROF_PHP_CALL_FUNCTION : PROF_PHP_INTERPRETER;
        add(calls, frame_at(walk, &running, op == PROF_PHP_SAVED_OP ? call.op : op),
            call.flags & CALL_TOP ? entry : PROF_PHP_NESTED);
    }
    calls->is_whole = address == 0;
}
