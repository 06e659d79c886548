#include "engines/heap/builtin/lua_layout.h"

#include "sampling/libraries.h"
#include "unwind/stack.h"

/* Both parts lie in so many bytes at the start of the global state. */
#define SEARCHED 256

/* From lua.h. */
#define LUA_GCCOLLECT 2
#define LUA_GCCOUNT 3
#define LUA_GCCOUNTB 4

static struct {
    void *(*luaL_newstate)(void);
    void (*lua_close)(void *state);
    prof_lua_allocate *(*lua_getallocf)(void *state, void **arena);
    int (*lua_gc)(void *state, int what, int data);
    void (*lua_pushstring)(void *state, const char *text);
    void (*lua_settop)(void *state, int top);
} api;

static struct {
    prof_lua_memory *memory;
    prof_lua_allocate *allocate;
    prof_lua_phase at_free;
} spy;

static bool find_api(const prof_image *library)
{
    const Elf64_Sym *symbol;

#define FIND(name)                                                                                 \
    ((symbol = prof_library_function(library, #name)) != NULL &&                                   \
     (api.name = (__typeof__(api.name))(library->bias + symbol->st_value)) != NULL)

    return FIND(luaL_newstate) && FIND(lua_close) && FIND(lua_getallocf) && FIND(lua_gc) &&
           FIND(lua_pushstring) && FIND(lua_settop);
}

static bool find_memory(void *state, prof_lua_layout *layout)
{
    uint64_t total = (uint64_t)api.lua_gc(state, LUA_GCCOUNT, 0) * 1024 +
                     (uint64_t)api.lua_gc(state, LUA_GCCOUNTB, 0);
    void *arena;

    layout->allocate = api.lua_getallocf(state, &arena);
    for (size_t at = 0; at + sizeof(prof_lua_memory) <= SEARCHED; at += sizeof(void *)) {
        const prof_lua_memory *memory = (void *)(prof_lua_global(state) + at);

        if (memory->allocate == layout->allocate && memory->arena == arena &&
            memory->total == total) {
            layout->memory = at;
            return arena != NULL;
        }
    }
    return false;
}

/* Leaves one string of garbage. */
static bool find_strings(void *state, prof_lua_layout *layout)
{
    uint64_t before[SEARCHED / sizeof(uint64_t)];

    memcpy(before, prof_lua_global(state), sizeof(before));
    api.lua_pushstring(state, "a new string");
    api.lua_settop(state, 0);
    for (size_t at = 0; at + sizeof(prof_lua_strings) <= SEARCHED; at += sizeof(void *)) {
        const prof_lua_strings *now = (void *)(prof_lua_global(state) + at);
        prof_lua_strings old;

        memcpy(&old, (char *)before + at, sizeof(old));
        if (now->chains == old.chains && now->count == old.count + 1 && now->mask > now->count &&
            (now->mask & (now->mask + 1)) == 0) {
            layout->strings = at;
            return true;
        }
    }
    return false;
}

static void *spy_on_one_free(void *arena, void *block, size_t old_size, size_t size)
{
    if (size == 0) {
        spy.at_free = spy.memory->phase;
        spy.memory->allocate = spy.allocate;
    }
    return spy.allocate(arena, block, old_size, size);
}

static bool collects_as_expected(void *state)
{
    prof_lua_phase before = spy.memory->phase;

    spy.memory->allocate = spy_on_one_free;
    api.lua_gc(state, LUA_GCCOLLECT, 0);
    spy.memory->allocate = spy.allocate;

    prof_lua_phase after = spy.memory->phase;
    return prof_lua_is_sweeping(spy.at_free) && spy.at_free.white != before.white &&
           !prof_lua_is_sweeping(after) && after.white == spy.at_free.white &&
           !prof_lua_is_closing(before) && !prof_lua_is_closing(after);
}

bool prof_lua_calibrate(const prof_image *library, prof_lua_layout *layout)
{
    void *state = find_api(library) ? api.luaL_newstate() : NULL;

    if (state == NULL) {
        return false;
    }
    bool is_known = prof_is_readable((uintptr_t)prof_lua_global(state), SEARCHED) &&
                    find_memory(state, layout) && find_strings(state, layout);
    if (is_known) {
        spy.memory = (void *)(prof_lua_global(state) + layout->memory);
        spy.allocate = layout->allocate;
        is_known = collects_as_expected(state);
    }
    if (is_known) {
        spy.memory->allocate = spy_on_one_free;
    }
    api.lua_close(state);
    return is_known && prof_lua_is_closing(spy.at_free);
}
