#include "symbols/lookup.h"

prof_query *prof_lookup_from(const prof_lookup *lookup, uint64_t address)
{
    size_t low = 0;
    size_t high = lookup->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (lookup->queries[middle].address < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return lookup->queries + low;
}

bool prof_lookup_wants(const prof_lookup *lookup, uint64_t start, uint64_t size)
{
    const prof_query *query = prof_lookup_from(lookup, start);
    return query < prof_lookup_end(lookup) && query->address - start < size;
}

bool prof_lookup_all_named(const prof_lookup *lookup)
{
    for (size_t i = 0; i < lookup->count; i++) {
        if (lookup->queries[i].symbol.name == NULL) {
            return false;
        }
    }
    return true;
}

/* Leading underscores mark internal names, and glibc's own aliases are the most internal. */
static size_t obscurity(const prof_symbol *symbol)
{
    return strncmp(symbol->name, "__GI_", strlen("__GI_")) == 0 ? SIZE_MAX
                                                                : strspn(symbol->name, "_");
}

bool prof_symbol_is_better(const prof_symbol *symbol, const prof_symbol *other)
{
    if (other->name == NULL) {
        return true;
    }
    /* Assembly can nest one function in another: the inner one says more. */
    if (symbol->start != other->start) {
        return symbol->start > other->start;
    }
    if (symbol->size != other->size) {
        return symbol->size < other->size;
    }
    if (symbol->scope != other->scope) {
        return symbol->scope < other->scope;
    }
    if (obscurity(symbol) != obscurity(other)) {
        return obscurity(symbol) < obscurity(other);
    }
    if (symbol->name_length != other->name_length) {
        return symbol->name_length < other->name_length;
    }
    return memcmp(symbol->name, other->name, symbol->name_length) < 0;
}

void prof_lookup_offer(prof_lookup *lookup, const prof_symbol *symbol)
{
    uint32_t name = symbol->name_length == 0
                        ? PROF_NO_INDEX
                        : prof_map_put(&lookup->names, symbol->name, symbol->name_length, NULL);
    if (name == PROF_NO_INDEX) {
        return;
    }
    for (prof_query *query = prof_lookup_from(lookup, symbol->start);
         query < prof_lookup_end(lookup) && query->address - symbol->start < symbol->size;
         query++) {
        if (prof_symbol_is_better(symbol, &query->symbol)) {
            query->symbol = *symbol;
            query->symbol.name = prof_map_key(&lookup->names, name);
        }
    }
}

void prof_lookup_reset(prof_lookup *lookup)
{
    const char *no_file = prof_profile_text(lookup->profile, "");

    for (prof_query *query = lookup->queries; query < prof_lookup_end(lookup); query++) {
        prof_site *site = prof_profile_site(lookup->profile, query->site);

        query->start = query->address;
        query->symbol = (prof_symbol){0};
        site->file = no_file;
        site->line = 0;
    }
}
