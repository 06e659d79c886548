/*
 * The addresses wanted from one object, and what is known about them so far. Only these are
 * sorted: each source of names is read once, in its own order, and offers what it has.
 */
#ifndef PROF_SYMBOLS_LOOKUP_H
#define PROF_SYMBOLS_LOOKUP_H

#include "profile/profile.h"
#include "symbols/elf_file.h"

/* Among aliases, the earlier is preferred. */
typedef enum {
    PROF_SYMBOL_EXPORTED,
    PROF_SYMBOL_OLD_VERSION,
    PROF_SYMBOL_LOCAL,
} prof_symbol_scope;

typedef struct {
    const char *name; /* need not end at name_length */
    uint32_t name_length;
    prof_symbol_scope scope;
    uint64_t start;
    uint64_t size;
} prof_symbol;

typedef struct {
    uint32_t address;
    uint32_t site;
    uint32_t start;     /* of the function, by .eh_frame; else `address` */
    double weight;      /* samples, counted once for each frame at this site */
    prof_symbol symbol; /* no name if none covers the address */
} prof_query;

typedef struct {
    prof_profile *profile;
    prof_query *queries; /* by address */
    size_t count;
    prof_map names; /* owns the symbols' names, each of which ends at its name_length */
} prof_lookup;

/* Returns the first query at or after `address`, or prof_lookup_end. */
prof_query *prof_lookup_from(const prof_lookup *lookup, uint64_t address);

static inline prof_query *prof_lookup_end(const prof_lookup *lookup)
{
    return lookup->queries + lookup->count;
}

bool prof_lookup_wants(const prof_lookup *lookup, uint64_t start, uint64_t size);
bool prof_lookup_all_named(const prof_lookup *lookup);

/* Gives the symbol to each address inside it that has no better one. Copies the name. */
void prof_lookup_offer(prof_lookup *lookup, const prof_symbol *symbol);

/* Forgets every answer, lines included. */
void prof_lookup_reset(prof_lookup *lookup);

/* Tells whether `symbol` is a better name than `other`, whichever table was read first. */
bool prof_symbol_is_better(const prof_symbol *symbol, const prof_symbol *other);

#endif
