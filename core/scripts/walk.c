#include "scripts/walk.h"

#include "base/thread.h"
#include "capture/records.h"

#define SCOPE_SEPARATOR "::"

static void begin(prof_walk_hook *hook, prof_frame_list *out, const prof_stack *stack)
{
    prof_scripts_hook *scripts = (prof_scripts_hook *)hook;

    scripts->stack = *stack;
    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        scripts->runtimes[i].walk.out = out;
        memset(scripts->runtimes[i].state, 0, PROF_SCRIPT_STATE_SIZE);
    }
}

static bool visit(prof_walk_hook *hook, prof_native_frame *native)
{
    prof_runtime_walk *each = ((prof_scripts_hook *)hook)->runtimes;

    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        if (each[i].runtime->visit(&each[i].walk, native)) {
            return true;
        }
    }
    return false;
}

static void finish(prof_walk_hook *hook)
{
    prof_runtime_walk *each = ((prof_scripts_hook *)hook)->runtimes;

    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        if (each[i].runtime->finish != NULL) {
            each[i].runtime->finish(&each[i].walk);
        }
    }
}

static uintptr_t find_stack_top(prof_walk_hook *hook, uintptr_t sp)
{
    prof_runtime_walk *each = ((prof_scripts_hook *)hook)->runtimes;
    uintptr_t top = 0;

    for (size_t i = 0; i < prof_runtimes.readable_count && top == 0; i++) {
        if (each[i].runtime->find_stack_top != NULL) {
            top = each[i].runtime->find_stack_top(&each[i].walk, sp);
        }
    }
    return top;
}

void prof_scripts_hook_init(prof_scripts_hook *scripts, prof_table *names, pid_t thread,
                            bool is_other_thread)
{
    scripts->hook = (prof_walk_hook){begin, visit, finish, find_stack_top};
    scripts->names = names;
    scripts->stack = (prof_stack){0};
    scripts->whole_start = 0;
    scripts->whole_size = 0;
    memset(scripts->checked_pages, 0, sizeof(scripts->checked_pages));

    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        prof_runtime_walk *each = &scripts->runtimes[i];

        each->runtime = prof_runtimes.found[i].runtime;
        each->shared = scripts;
        each->walk = (prof_script_walk){.state = each->state, .is_other_thread = is_other_thread};
        if (each->runtime->find_thread_state != NULL) {
            each->walk.thread_state = prof_runtimes_thread_state(i, thread);
        }
    }
}

void prof_scripts_walk_suspended(prof_table *names, uintptr_t script, prof_frame_list *out)
{
    prof_scripts_hook scripts;

    prof_scripts_hook_init(&scripts, names, prof_thread_id(), false);
    begin(&scripts.hook, out, &(prof_stack){0});
    for (size_t i = 0; i < prof_runtimes.readable_count; i++) {
        if (scripts.runtimes[i].runtime->visit_suspended != NULL) {
            scripts.runtimes[i].runtime->visit_suspended(&scripts.runtimes[i].walk, script);
        }
    }
}

/* Tells whether every page of the range is known to be readable, or, if it `probes`, is now. */
static bool check_pages(prof_scripts_hook *scripts, uintptr_t address, size_t size, bool probes)
{
    uintptr_t offset = address - scripts->whole_start;

    if (offset < scripts->whole_size && size <= scripts->whole_size - offset) {
        return true;
    }
    for (uintptr_t page = address & -PROF_PAGE_SIZE; page < address + size;
         page += PROF_PAGE_SIZE) {
        uintptr_t *checked = &scripts->checked_pages[page / PROF_PAGE_SIZE % PROF_CHECKED_PAGES];

        if (*checked != page) {
            if (!probes || !prof_is_readable(page, 1)) {
                return false;
            }
            *checked = page;
        }
    }
    return true;
}

void prof_script_check_mapping(prof_script_walk *walk, uintptr_t start, size_t size)
{
    prof_scripts_hook *scripts = ((prof_runtime_walk *)walk)->shared;

    if (!walk->is_other_thread && check_pages(scripts, start, 1, true)) {
        scripts->whole_start = start;
        scripts->whole_size = size;
    }
}

static bool read_memory(prof_script_walk *walk, uintptr_t address, void *out, size_t size,
                        bool is_guess)
{
    prof_scripts_hook *scripts = ((prof_runtime_walk *)walk)->shared;
    const prof_stack *stack = &scripts->stack;
    uintptr_t offset = address - stack->address;

    if (address < PROF_PAGE_SIZE || address > INTPTR_MAX || size > INTPTR_MAX - address) {
        return false;
    }
    if (offset < stack->size && size <= stack->size - offset) {
        address = (uintptr_t)stack->bytes + offset;
    } else if (walk->is_other_thread || (is_guess && !check_pages(scripts, address, size, false) &&
                                         prof_copy_is_harmless())) {
        return prof_copy_memory(address, out, size) == size;
    } else if (!check_pages(scripts, address, size, true)) {
        return false;
    }
    prof_copy_unchecked(address, out, size);
    return true;
}

bool prof_script_read(prof_script_walk *walk, uintptr_t address, void *out, size_t size)
{
    return read_memory(walk, address, out, size, false);
}

bool prof_script_read_guess(prof_script_walk *walk, uintptr_t address, void *out, size_t size)
{
    return read_memory(walk, address, out, size, true);
}

/* Copies at most `limit` bytes of `text` to `end`, and returns the new end. NULL stays NULL. */
static char *append(prof_script_walk *walk, char *end, prof_script_text text, size_t limit)
{
    size_t length = text.length < limit ? text.length : limit;

    if (end == NULL || (length > 0 && !prof_script_read(walk, text.address, end, length))) {
        return NULL;
    }
    return end + strnlen(end, length);
}

static char *append_own(char *end, const char *text, size_t size)
{
    return end != NULL ? (char *)memcpy(end, text, size) + size : NULL;
}

prof_frame prof_script_frame(prof_script_walk *walk, const prof_script_function *function,
                             uint32_t line)
{
    const prof_runtime_walk *own = (prof_runtime_walk *)walk;
    const char *language = own->runtime->language;
    prof_script_key key;

    key.first_line = function->first_line;
    char *end = append_own(key.text, language, strnlen(language, PROF_MAX_LANGUAGE));
    end = append_own(end, "", 1);
    end = append(walk, end, function->file, PROF_MAX_SCRIPT_PATH);
    end = append_own(end, "", 1);
    if (function->scope.length > 0) {
        end = append(walk, end, function->scope, PROF_MAX_SCRIPT_NAME);
        end = append_own(end, SCOPE_SEPARATOR, strlen(SCOPE_SEPARATOR));
    }
    end = append(walk, end, function->name, PROF_MAX_SCRIPT_NAME);
    if (end == NULL) {
        return PROF_FRAME_SCRIPT_UNREADABLE;
    }
    prof_record_spec spec = {PROF_RECORD_SCRIPT, &key, (size_t)(end - (char *)&key), 0, false};
    prof_ref ref = prof_table_put(own->shared->names, &spec);

    return ref != 0 ? prof_frame_make_script(ref, line) : PROF_FRAME_LOST;
}
