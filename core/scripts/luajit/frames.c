#include "scripts/luajit/frames.h"

#define FFI_CALLBACK 1
#define MAX_FRAMES (2 * PROF_MAX_DEPTH)
#define MAX_INSTRUCTIONS_SEARCHED 8192
#define SEARCH_BLOCK 256

/* LuaJIT has a few builtins in bytecode. Their chunk's name is their own. */
#define BUILTIN_FIRST_LINE UINT32_MAX

typedef struct {
    uint64_t function;
    uint64_t link;
} frame_slots;

static bool read_as(bool is_guess, prof_script_walk *walk, uintptr_t address, void *out,
                    size_t size)
{
    return is_guess ? prof_script_read_guess(walk, address, out, size)
                    : prof_script_read(walk, address, out, size);
}

prof_lua_link_kind prof_lua_kind_of(uint64_t link)
{
    return (link & 6) == 6 ? PROF_LUA_PROTECTED : (prof_lua_link_kind)(link & 3);
}

static bool read_prototype(prof_script_walk *walk, uintptr_t bytecode, prof_lua_function *out)
{
    out->id = 0;
    out->bytecode = bytecode;
    return PROF_LUA_READ(walk, bytecode - sizeof(out->prototype), &out->prototype) &&
           out->prototype.type == PROF_LUA_PROTOTYPE;
}

static bool read_closure(prof_script_walk *walk, uintptr_t address, bool is_guess,
                         prof_lua_function *out)
{
    prof_lua_closure closure;

    if (!read_as(is_guess, walk, address, &closure, sizeof(closure)) ||
        closure.type != PROF_LUA_FUNCTION) {
        return false;
    }
    out->id = closure.id;
    return closure.id != 0 || read_prototype(walk, closure.bytecode, out);
}

bool prof_lua_read_function(prof_script_walk *walk, uintptr_t closure, prof_lua_function *out)
{
    return read_closure(walk, closure, false, out);
}

bool prof_lua_function_holds(const prof_lua_function *function, uintptr_t pc)
{
    return function->id == 0 && pc % PROF_LUA_INSTRUCTION == 0 &&
           (pc - 1 - function->bytecode) / PROF_LUA_INSTRUCTION < function->prototype.length;
}

bool prof_lua_find_function(prof_script_walk *walk, uintptr_t pc, prof_lua_function *out)
{
    uint8_t block[SEARCH_BLOCK];

    for (uintptr_t end = pc; pc - end < MAX_INSTRUCTIONS_SEARCHED * PROF_LUA_INSTRUCTION;) {
        uintptr_t start = (end - 1) & -(uintptr_t)SEARCH_BLOCK;

        if (end % PROF_LUA_INSTRUCTION != 0 || !prof_script_read(walk, start, block, end - start)) {
            return false;
        }
        while (end > start) {
            end -= PROF_LUA_INSTRUCTION;
            if (block[end - start] >= prof_luajit_layout.first_header) {
                return read_prototype(walk, end, out) && prof_lua_function_holds(out, pc);
            }
        }
    }
    return false;
}

static uint32_t line_of(prof_script_walk *walk, const prof_lua_function *function, uintptr_t pc)
{
    const prof_lua_prototype *prototype = &function->prototype;
    size_t width = prototype->line_count <= UINT8_MAX    ? 1
                   : prototype->line_count <= UINT16_MAX ? 2
                                                         : 4;
    uint32_t offset = 0;

    if (!prof_lua_function_holds(function, pc) || prototype->lines == 0) {
        return 0;
    }
    size_t index = (pc - function->bytecode) / PROF_LUA_INSTRUCTION - 1;
    if (index > 0 &&
        !prof_script_read(walk, prototype->lines + (index - 1) * width, &offset, width)) {
        return 0;
    }
    return offset <= prototype->line_count ? prototype->first_line + offset : 0;
}

static prof_frame frame_of(prof_script_walk *walk, const prof_lua_function *function, uintptr_t pc)
{
    const prof_lua_prototype *prototype = &function->prototype;
    uintptr_t text = prototype->chunk_name + sizeof(prof_lua_string);
    prof_script_function named = {.first_line = prototype->first_line};
    prof_lua_string chunk;
    char sign;

    if (!PROF_LUA_READ(walk, prototype->chunk_name, &chunk) || chunk.type != PROF_LUA_STRING ||
        !PROF_LUA_READ(walk, text, &sign)) {
        return PROF_FRAME_SCRIPT_UNREADABLE;
    }
    if (prototype->first_line == BUILTIN_FIRST_LINE && prototype->lines == 0) {
        return prof_script_frame(walk, &(prof_script_function){.name = {text, chunk.length}}, 0);
    }
    /* Any other name may be the source text itself. */
    named.file = (sign == '@' || sign == '=') && chunk.length > 1
                     ? (prof_script_text){text + 1, chunk.length - 1}
                     : PROF_SCRIPT_LITERAL("[string]");
    return prof_script_frame(walk, &named, line_of(walk, function, pc));
}

void prof_lua_append_function(prof_script_walk *walk, const prof_lua_function *function,
                              uintptr_t pc)
{
    const char *builtin = prof_luajit_layout.builtins[function->id];

    if (function->id == 0) {
        prof_frames_append(walk->out, frame_of(walk, function, pc));
    } else if (builtin[0] != '\0') {
        prof_script_function named = {.name = {(uintptr_t)builtin, PROF_LUA_BUILTIN_NAME_SIZE}};

        prof_frames_append(walk->out, prof_script_frame(walk, &named, 0));
    }
}

/* The first two slots of a stack belong to no call. */
static bool is_at_bottom(const prof_lua_cursor *cursor)
{
    return cursor->base == cursor->stack + sizeof(frame_slots);
}

static bool is_in_stack(const prof_lua_cursor *cursor)
{
    return cursor->base % PROF_LUA_SLOT == 0 &&
           cursor->base >= cursor->stack + sizeof(frame_slots) && cursor->base <= cursor->stack_end;
}

/* An error that is raised outside any function has a frame with its thread in place of one. */
static bool read_frame(prof_script_walk *walk, const prof_lua_cursor *cursor, bool is_guess,
                       prof_lua_function *function, uint64_t *link)
{
    frame_slots slots;

    if (!is_in_stack(cursor) || !PROF_LUA_READ(walk, cursor->base - sizeof(slots), &slots)) {
        return false;
    }
    *link = slots.link;
    if (prof_lua_object_of(slots.function, PROF_LUA_THREAD) != 0 && cursor->pc == 0) {
        function->id = 1;
        return is_at_bottom(cursor) || !is_guess;
    }
    return read_closure(walk, prof_lua_object_of(slots.function, PROF_LUA_FUNCTION), is_guess,
                        function);
}

/* Sets `*leaves_lua` if the caller is C. */
static bool follow(prof_script_walk *walk, prof_lua_cursor *cursor, uint64_t link, bool is_guess,
                   bool *leaves_lua)
{
    prof_lua_link_kind kind = prof_lua_kind_of(link);
    uintptr_t distance = link & -PROF_LUA_SLOT;
    uint8_t call[PROF_LUA_INSTRUCTION];
    struct {
        uint64_t code;
        uint64_t pc;
    } continuation;

    *leaves_lua = kind == PROF_LUA_CALLED_BY_C;
    if (kind == PROF_LUA_CALLED_BY_LUA) {
        if (!read_as(is_guess, walk, link - sizeof(call), call, sizeof(call))) {
            return false;
        }
        distance = sizeof(frame_slots) + call[1] * PROF_LUA_SLOT;
        cursor->pc = link;
    } else if (kind == PROF_LUA_CONTINUATION) {
        if (!PROF_LUA_READ(walk, cursor->base - 2 * sizeof(frame_slots), &continuation)) {
            return false;
        }
        *leaves_lua = continuation.code == FFI_CALLBACK;
        cursor->pc = continuation.code > FFI_CALLBACK ? continuation.pc : 0;
    } else if (kind != PROF_LUA_VARARG) {
        cursor->pc = 0;
    }
    if (distance == 0 || distance > cursor->base) {
        return false;
    }
    cursor->base -= distance;
    return is_in_stack(cursor);
}

bool prof_lua_follow_guess(prof_script_walk *walk, prof_lua_cursor *cursor, uint64_t link)
{
    bool leaves_lua;

    return is_in_stack(cursor) && follow(walk, cursor, link, true, &leaves_lua);
}

/* A builtin can be continued too, with its caller's pc. */
static bool fits_pc(const prof_lua_function *function, uintptr_t pc)
{
    return pc == 0 || function->id != 0 || prof_lua_function_holds(function, pc);
}

bool prof_lua_is_frame(prof_script_walk *walk, const prof_lua_cursor *cursor)
{
    prof_lua_cursor caller = *cursor;
    prof_lua_function function;
    uint64_t link;

    if (!read_frame(walk, cursor, true, &function, &link) || !fits_pc(&function, cursor->pc)) {
        return false;
    }
    if (is_at_bottom(cursor)) {
        return true;
    }
    bool needs_lua = prof_lua_kind_of(link) == PROF_LUA_CALLED_BY_LUA;
    return prof_lua_follow_guess(walk, &caller, link) &&
           read_frame(walk, &caller, true, &function, &link) &&
           (needs_lua ? prof_lua_function_holds(&function, caller.pc)
                      : fits_pc(&function, caller.pc));
}

void prof_lua_offer_pc(prof_script_walk *walk, prof_lua_cursor *cursor, uintptr_t candidate)
{
    prof_lua_function function;
    uint64_t link;

    if (cursor->pc == 0 && read_frame(walk, cursor, false, &function, &link) &&
        prof_lua_function_holds(&function, candidate)) {
        cursor->pc = candidate;
    }
}

void prof_lua_append_frames(prof_script_walk *walk, prof_lua_cursor *cursor,
                            const prof_lua_function *top, bool takes_all)
{
    for (unsigned count = 0; count < MAX_FRAMES; count++, top = NULL) {
        prof_lua_function function;
        uint64_t link;
        bool leaves_lua;

        if (is_at_bottom(cursor) ||
            (walk->out->depth > 0 &&
             walk->out->frames[walk->out->depth - 1] == PROF_FRAME_TRUNCATED)) {
            return;
        }
        if (!read_frame(walk, cursor, false, &function, &link)) {
            break;
        }
        if (top != NULL) {
            function = *top;
        }
        if (!fits_pc(&function, cursor->pc)) {
            break;
        }
        if (prof_lua_kind_of(link) != PROF_LUA_VARARG) {
            prof_lua_append_function(walk, &function, cursor->pc);
        }
        if (!follow(walk, cursor, link, false, &leaves_lua)) {
            break;
        }
        if (leaves_lua && !takes_all) {
            return;
        }
    }
    cursor->base = 0;
    prof_frames_append(walk->out, PROF_FRAME_SCRIPT_UNREADABLE);
}
