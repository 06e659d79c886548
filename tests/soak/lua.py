"""Lua for one server: garbage, finalizers, new code, and states that come, go and move."""

import re

MODULE = """
local ffi = require "ffi"
local cache = {}
return {churn = function()
    local length = 0
    for i = 1, 2000 do
        cache[i % 300] = ("x"):rep(200) .. math.random(1000, 9999)
        length = length + #cache[i % 300]
        ffi.gc(ffi.new("char[64]"), function() end)
    end
    local source = "local n = 0 for i = 1, ... do n = n + i %% 2 * 2 end return n -- %d"
    for _ = 1, 10 do
        length = assert(loadstring(source:format(math.random(1e9)), "=soak"))(length)
    end
    return length
end}
"""
HTTP = 'lua_package_path "@DIR@/?.lua;;";'
MAIN = "thread_pool lua threads=2;"
LOCATIONS = """
location = /lua/churn { content_by_lua_block { ngx.say(require("soak").churn()) } }
location = /lua/fresh {
    lua_code_cache off;
    content_by_lua_block { ngx.say(require("soak").churn()) }
}
location = /lua/thread {
    content_by_lua_block {
        -- An exiting worker waits only for requests that have a timer, and this call sets none.
        local timer = ngx.thread.spawn(function() ngx.sleep(600) end)
        local _, length = ngx.run_worker_thread("lua", "soak", "churn")
        ngx.thread.kill(timer)
        ngx.say(length)
    }
}
"""

# As in visitor.py.
REQUESTS = tuple(
    (f"/lua/{name}", False, re.compile(b"408000\n"), weight)
    for name, weight in (("churn", 30), ("fresh", 10), ("thread", 10))
)
