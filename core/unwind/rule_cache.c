#include "unwind/rule_cache.h"

_Alignas(64) prof_cached_rule prof_rule_cache[1 << PROF_RULE_CACHE_BITS][PROF_RULE_CACHE_WAYS];

void prof_rule_cache_put(uint64_t key, prof_short_rule rule)
{
    static _Atomic unsigned evictions;
    prof_cached_rule *set = prof_rule_cache_set(key);
    size_t way = 0;

    while (way < PROF_RULE_CACHE_WAYS &&
           atomic_load_explicit(&set[way].rule, memory_order_relaxed) != 0) {
        way++;
    }
    if (way == PROF_RULE_CACHE_WAYS) {
        way = atomic_fetch_add_explicit(&evictions, 1, memory_order_relaxed) % PROF_RULE_CACHE_WAYS;
    }
    atomic_store_explicit(&set[way].rule, rule.word, memory_order_relaxed);
    atomic_store_explicit(&set[way].seal, prof_rule_seal(key, rule), memory_order_relaxed);
}
