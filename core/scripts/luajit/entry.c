#include "scripts/luajit/entry.h"

bool prof_lua_read_entry(prof_script_walk *walk, uintptr_t address, prof_lua_entry *entry)
{
    if (!PROF_LUA_READ(walk, address, &entry->frame) ||
        !PROF_LUA_GUESS(walk, entry->frame.thread, &entry->thread) ||
        entry->thread.type != PROF_LUA_THREAD) {
        return false;
    }
    uintptr_t listed = prof_lua_c_frame_at(entry->thread.c_frame);
    for (uintptr_t last = 0; last < listed && listed < address;) {
        last = listed;
        listed = prof_lua_c_frame_at(
            prof_lua_stack_word(entry->walker, listed + offsetof(prof_lua_c_frame, previous)));
    }
    entry->address = address;
    return listed == address &&
           PROF_LUA_READ(walk, entry->thread.global + prof_luajit_layout.vm_state, &entry->state) &&
           PROF_LUA_READ(walk, entry->thread.global + prof_luajit_layout.trace_base,
                         &entry->trace_base);
}
