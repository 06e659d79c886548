/*
 * Remembers the rule for an address, if it has the shape that compilers give nearly all code.
 *
 * Any thread or signal handler may read and write at any time. An entry is two words, the rule and
 * a seal made from the rule and its key, so one that is half written matches no key. A key names a
 * build and an offset in it, and so stays true when libraries come and go.
 */
#ifndef PROF_UNWIND_RULE_CACHE_H
#define PROF_UNWIND_RULE_CACHE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/hash.h"
#include "profiler.h"

#define PROF_RULE_CACHE_BITS 10
#define PROF_RULE_CACHE_WAYS 4

enum {
    PROF_CFA_FROM_SP = 1,
    PROF_CFA_FROM_FP,
    PROF_CFA_OUTERMOST,
};

/* A slot is a number of words below the CFA, or 0 if the register is unchanged. */
typedef union {
    struct {
        uint64_t cfa_offset : 30;
        uint64_t cfa_base : 2;
        uint64_t ra_slot : 16;
        uint64_t fp_slot : 16;
    };
    uint64_t word;
} prof_short_rule;

/*
 * The other callee-saved registers have an entry of their own, under the key's complement. Each has
 * a field, lowest register first: 0 if unchanged, else its slot minus `ra_slot`, plus the bias.
 */
#define PROF_SAVED_BITS 6
#define PROF_SAVED_BIAS (1 << (PROF_SAVED_BITS - 1))

typedef struct {
    _Atomic uint64_t seal;
    _Atomic uint64_t rule;
} prof_cached_rule;

extern PROF_INTERNAL prof_cached_rule
    prof_rule_cache[1 << PROF_RULE_CACHE_BITS][PROF_RULE_CACHE_WAYS];

static inline prof_cached_rule *prof_rule_cache_set(uint64_t key)
{
    return prof_rule_cache[prof_hash_index(key, PROF_RULE_CACHE_BITS)];
}

static inline uint64_t prof_rule_seal(uint64_t key, prof_short_rule rule)
{
    return key ^ prof_hash_word(0, rule.word);
}

static inline bool prof_rule_cache_get(uint64_t key, prof_short_rule *rule)
{
    prof_cached_rule *set = prof_rule_cache_set(key);

    for (size_t way = 0; way < PROF_RULE_CACHE_WAYS; way++) {
        rule->word = atomic_load_explicit(&set[way].rule, memory_order_relaxed);
        if (atomic_load_explicit(&set[way].seal, memory_order_relaxed) ==
            prof_rule_seal(key, *rule)) {
            return true;
        }
    }
    return false;
}

void prof_rule_cache_put(uint64_t key, prof_short_rule rule);

#endif
