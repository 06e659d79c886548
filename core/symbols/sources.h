/* Finds the files that describe one object, proves that they do, and reads them. */
#ifndef PROF_SYMBOLS_SOURCES_H
#define PROF_SYMBOLS_SOURCES_H

#include "symbols/lookup.h"
#include "symbols/symbolize.h"

typedef struct {
    bool out_of_memory;
    bool has_code;   /* the object itself was read, from its path or elsewhere */
    bool has_symtab; /* a full symbol table was read, so no debug package would add to it */
    bool lines_over_budget;
    int file_error; /* why its path was of no use: 0, an errno, or PROF_FILE_REPLACED */
} prof_sources_report;

#define PROF_FILE_REPLACED (-1)

/* Reads names and lines for `lookup` from `object`'s files. It skips lines after `deadline`. */
prof_sources_report prof_read_sources(const prof_object *object, const prof_symbol_options *options,
                                      int64_t deadline, prof_lookup *lookup);

#endif
