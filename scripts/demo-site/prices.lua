-- The demo's Lua: a quote for a basket, with one needlessly slow function.

local _M = {}

local function cheapest_offer(item)
    local best = math.huge
    for seller = 1, 2000 do
        best = math.min(best, tonumber(string.format("%.2f", (item * seller) % 97 + 3.5)))
    end
    return best
end

function _M.quote(items)
    local total = 0
    for item = 1, items do
        total = total + cheapest_offer(item)
    end
    return total
end

return _M
