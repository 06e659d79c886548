/*
 * Learns LuaJIT's layout through its public API: a scratch state runs a known function in a
 * coroutine, and that calls a probe which looks at the VM. The server's own state is never touched.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "scripts/luajit/entry.h"

#define LUA_MASKCOUNT 8
#define JIT_OFF 0
#define MAX_DISPATCH 16384
#define MIN_INTERPRETER_SIZE 8192
#define GLOBAL_WORDS 128

#define CHUNK_NAME "=calibration"
#define KNOWN_FIRST_LINE 2
#define KNOWN_LINE_COUNT 3

/* Returns the function to run in the coroutine, and the version. */
static const char script[] =
    "local name = ...\n"
    "local function known(probe)\n"
    "  if probe then probe() end\n"
    "  return\n"
    "end\n"
    "local function list(prefix, functions)\n"
    "  for key, each in pairs(functions) do\n"
    "    if type(each) == 'function' then name(each, prefix .. key) end\n"
    "  end\n"
    "end\n"
    "package.loaders = {package.loaders[1]} -- only what is built in: run no file\n"
    "for _, module in ipairs{'ffi', 'table.new', 'table.clear', 'table.clone', 'table.nkeys',\n"
    "                        'string.buffer'} do pcall(require, module) end\n"
    "list('', package.loaded)\n"
    "for module, each in pairs(package.loaded) do\n"
    "  if type(each) == 'table' then list(module .. '.', each) end\n"
    "end\n"
    "local ffi, buffer = package.loaded.ffi, package.loaded['string.buffer']\n"
    "if ffi then\n"
    "  list('ffi.', debug.getmetatable(ffi.new('int')))\n"
    "  list('ffi.C.', debug.getmetatable(ffi.C))\n"
    "end\n"
    "if buffer then list('buffer:', debug.getmetatable(buffer.new())) end\n"
    "list('file:', getmetatable(io.stdout))\n"
    "list('', _G)\n"
    "list('', {ipairs = ipairs{}, ['string.gmatch'] = (''):gmatch(''),\n"
    "          ['coroutine.wrap'] = coroutine.wrap(known), ['io.lines'] = io.stdin:lines()})\n"
    "return known, jit.version\n";

typedef struct lua_State lua_State;
typedef int lua_function(lua_State *);

/* Declared here, since servers bring the library but not its headers. */
static struct {
    int (*luaJIT_setmode)(lua_State *, int, int);
    lua_State *(*luaL_newstate)(void);
    void (*luaL_openlibs)(lua_State *);
    int (*luaL_loadbuffer)(lua_State *, const char *, size_t, const char *);
    int (*lua_cpcall)(lua_State *, lua_function *, void *);
    void (*lua_call)(lua_State *, int, int);
    int (*lua_resume)(lua_State *, int);
    lua_State *(*lua_newthread)(lua_State *);
    void (*lua_pushcclosure)(lua_State *, lua_function *, int);
    void (*lua_settop)(lua_State *, int);
    void (*lua_xmove)(lua_State *, lua_State *, int);
    const char *(*lua_tolstring)(lua_State *, int, size_t *);
    const void *(*lua_topointer)(lua_State *, int);
    int (*lua_sethook)(lua_State *, void (*)(lua_State *, void *), int, int);
    void (*lua_close)(lua_State *);
} lua;

static struct {
    prof_runtime_report *report;
    uintptr_t known;                   /* the closure */
    int32_t in_hook[2 * GLOBAL_WORDS]; /* the global state while the interpreter runs */
    const char *mismatch;              /* NULL once everything is found */
} run;

prof_lua_layout prof_luajit_layout;

#define READ(address, out) prof_copy_if_readable((uintptr_t)(address), out, sizeof(*(out)))

static int name_builtin(lua_State *state)
{
    prof_lua_closure closure;

    if (READ(lua.lua_topointer(state, 1), &closure) && closure.type == PROF_LUA_FUNCTION &&
        closure.id > 1) {
        snprintf(prof_luajit_layout.builtins[closure.id], PROF_LUA_BUILTIN_NAME_SIZE, "%s",
                 lua.lua_tolstring(state, 2, NULL));
    }
    return 0;
}

static void copy_global_state(lua_State *state, void *event)
{
    prof_lua_thread thread;

    (void)event;
    if (READ(state, &thread)) {
        READ(thread.global, &run.in_hook);
    }
}

/* `walker` is in the interpreter, which has called the probe. */
static bool find_interpreter(prof_walker *walker, uintptr_t state, const prof_lua_thread *thread)
{
    prof_lua_layout *layout = &prof_luajit_layout;
    const uint64_t *registers = walker->registers.value;
    uintptr_t sp = registers[PROF_SP];
    prof_lua_entry entry = {.walker = walker, .address = sp};
    const prof_lua_c_frame *frame = &entry.frame;
    uint64_t start;
    uint64_t end;

    if (!prof_walker_locate(walker) ||
        !prof_find_function(&walker->object.tables,
                            walker->registers.pc - walker->object.image.bias, &start, &end)) {
        return false;
    }
    layout->interpreter = walker->object.image.bias + start;
    layout->interpreter_size = end - start;
    layout->dispatch = registers[PROF_LUA_DISPATCH_REGISTER] - thread->global;

    if (end - start < MIN_INTERPRETER_SIZE || layout->dispatch >= MAX_DISPATCH ||
        prof_lua_c_frame_at(thread->c_frame) != sp || !READ(sp, &entry.frame) ||
        frame->thread != state || frame->previous != 0) {
        return false;
    }
    /* The layout and LuaJIT's own unwinding rule must lead to the same caller. */
    prof_walker by_layout = *walker;

    prof_lua_return_to_caller(&by_layout, &entry);
    return prof_step(walker) == PROF_STEP_DONE && walker->registers.pc == by_layout.registers.pc &&
           registers[PROF_SP] == by_layout.registers.value[PROF_SP] &&
           registers[PROF_LUA_PC_REGISTER] == by_layout.registers.value[PROF_LUA_PC_REGISTER];
}

static bool find_global_fields(uintptr_t state, const prof_lua_thread *thread)
{
    union {
        int32_t numbers[2 * GLOBAL_WORDS];
        uintptr_t words[GLOBAL_WORDS];
    } global;
    size_t number = 0;

    if (!READ(thread->global, &global)) {
        return false;
    }
    while (number < 2 * GLOBAL_WORDS && (global.numbers[number] != PROF_LUA_IN_C ||
                                         run.in_hook[number] != PROF_LUA_INTERPRETING)) {
        number++;
    }
    prof_luajit_layout.vm_state = number * sizeof(int32_t);

    /* The running trace's base follows the running thread. */
    for (size_t word = number / 2; word + 1 < GLOBAL_WORDS; word++) {
        if (global.words[word] == state && global.words[word + 1] == 0) {
            prof_luajit_layout.trace_base = (word + 1) * sizeof(uintptr_t);
            return true;
        }
    }
    return false;
}

static bool check_known_function(const prof_lua_thread *thread)
{
    prof_lua_closure closure;
    prof_lua_prototype prototype;
    prof_lua_string name;
    char text[sizeof(CHUNK_NAME)];
    uint8_t code[2][PROF_LUA_INSTRUCTION];
    uint8_t line;
    uint64_t value;
    uintptr_t link;

    if (!READ(run.known, &closure) || closure.type != PROF_LUA_FUNCTION || closure.id != 0 ||
        !READ(closure.bytecode - sizeof(prototype), &prototype) || !READ(closure.bytecode, &code)) {
        return false;
    }
    prof_luajit_layout.first_header = code[0][0];

    return prototype.type == PROF_LUA_PROTOTYPE && prototype.first_line == KNOWN_FIRST_LINE &&
           prototype.line_count == KNOWN_LINE_COUNT && READ(prototype.lines, &line) && line == 1 &&
           code[1][0] == PROF_LUA_LAST_TEST && READ(prototype.chunk_name, &name) &&
           name.type == PROF_LUA_STRING && name.length == strlen(CHUNK_NAME) &&
           READ(prototype.chunk_name + sizeof(name), &text) &&
           memcmp(text, CHUNK_NAME, sizeof(text)) == 0 &&
           READ(thread->stack + 2 * PROF_LUA_SLOT, &value) &&
           prof_lua_object_of(value, PROF_LUA_FUNCTION) == run.known &&
           READ(thread->base - PROF_LUA_SLOT, &link) &&
           link - closure.bytecode < prototype.length * PROF_LUA_INSTRUCTION;
}

static int probe(lua_State *state)
{
    prof_walker walker = {.interrupted = true, .thorough = true};
    prof_lua_thread thread;

    walker.registers.known = PROF_CAPTURED_REGISTERS;
    walker.registers.pc = prof_capture_registers(&walker.registers.value);
    walker.stack = prof_stack_above(walker.registers.value[PROF_SP]);

    if (!READ(state, &thread) || thread.type != PROF_LUA_THREAD ||
        thread.last_slot - thread.stack > thread.slots * PROF_LUA_SLOT ||
        !check_known_function(&thread)) {
        run.mismatch = "its functions have an unknown layout, as in builds without GC64";
    } else if (!prof_walker_locate(&walker) || prof_step(&walker) != PROF_STEP_DONE ||
               !find_interpreter(&walker, (uintptr_t)state, &thread)) {
        run.mismatch = "its interpreter has an unknown stack frame";
    } else if (!find_global_fields((uintptr_t)state, &thread)) {
        run.mismatch = "its global state has an unknown layout";
    } else {
        run.mismatch = NULL;
    }
    return 0;
}

/* An error, such as a lack of memory, ends this function. */
static int run_protected(lua_State *state)
{
    lua.luaL_openlibs(state);
    lua.luaJIT_setmode(state, 0, JIT_OFF);
    lua_State *coroutine = lua.lua_newthread(state);
    if (lua.luaL_loadbuffer(state, script, strlen(script), CHUNK_NAME) != 0) {
        return 0;
    }
    lua.lua_pushcclosure(state, name_builtin, 0);
    lua.lua_call(state, 1, 2);

    const char *version = lua.lua_tolstring(state, -1, NULL);
    if (version != NULL) {
        const char *number = strrchr(version, ' ');

        snprintf(run.report->version, sizeof(run.report->version), "%s",
                 number != NULL ? number + 1 : version);
    }
    lua.lua_settop(state, -2);
    run.known = (uintptr_t)lua.lua_topointer(state, -1);
    lua.lua_pushcclosure(state, probe, 0);
    lua.lua_xmove(state, coroutine, 2);
    lua.lua_sethook(coroutine, copy_global_state, LUA_MASKCOUNT, 1);
    lua.lua_resume(coroutine, 1);
    return 0;
}

/* Another Lua in the same process has functions of the same names. */
static bool bind(void *function, const char *name, const prof_loaded_object *library)
{
    void *address = dlsym(RTLD_DEFAULT, name);

    memcpy(function, &address, sizeof(address));
    return prof_object_holds(library, (uintptr_t)address);
}

static bool bind_all(uintptr_t inside)
{
    prof_loaded_object library;

#define BIND(name) bind(&lua.name, #name, &library)
    return prof_objects_find(inside, &library) && BIND(luaJIT_setmode) && BIND(luaL_newstate) &&
           BIND(luaL_openlibs) && BIND(luaL_loadbuffer) && BIND(lua_cpcall) && BIND(lua_call) &&
           BIND(lua_resume) && BIND(lua_newthread) && BIND(lua_pushcclosure) && BIND(lua_settop) &&
           BIND(lua_xmove) && BIND(lua_tolstring) && BIND(lua_topointer) && BIND(lua_sethook) &&
           BIND(lua_close);
}

/* Returns why the frames cannot be read, or NULL. */
static const char *calibrate(uintptr_t inside)
{
    if (!bind_all(inside)) {
        return "some of its functions are missing, or hidden by another Lua library";
    }
    lua_State *state = lua.luaL_newstate();

    run.mismatch = "it could not run a test script";
    if (state != NULL) {
        lua.lua_cpcall(state, run_protected, NULL);
        lua.lua_close(state);
    }
    return run.mismatch;
}

bool prof_luajit_calibrate(prof_runtime_report *report)
{
    void *inside = dlsym(RTLD_DEFAULT, "luaJIT_setmode");

    if (inside == NULL) {
        return false;
    }
    memset(&prof_luajit_layout, 0, sizeof(prof_luajit_layout));
    run.report = report;

    const char *refusal = calibrate((uintptr_t)inside);
    if (refusal != NULL) {
        snprintf(report->refusal, sizeof(report->refusal), "%s", refusal);
    }
    return true;
}
