/* Finds the files that describe one object, proves that they do, and reads them. */
#ifndef PROF_SYMBOLS_SOURCES_H
#define PROF_SYMBOLS_SOURCES_H

#include "symbols/symbol_table.h"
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

/* Offers the compressed symbols that Fedora and RHEL leave in .gnu_debugdata. False if none. */
bool prof_offer_mini_debug(const prof_elf *elf, prof_lookup *lookup);

/* Offers `name@plt` for each wanted address in a PLT stub. `dynamic` is the table of `elf`. */
void prof_offer_plt(const prof_elf *elf, const prof_symbol_table *dynamic, prof_lookup *lookup);

/* Sets `start` by .eh_frame in each query with no symbol, so that one function gets one name. */
void prof_find_function_starts(const prof_elf *elf, prof_lookup *lookup);

typedef enum {
    PROF_LINES_ABSENT,
    PROF_LINES_READ,
    PROF_LINES_OVER_BUDGET, /* too large or too late: some or all sites have no line */
} prof_lines_result;

/*
 * Sets the file and line of the queries' sites. Inlined code gets the line of its call, which is
 * in the function that the site is named after. Stops when prof_now() reaches `deadline`.
 */
prof_lines_result prof_find_lines(const prof_elf *elf, prof_lookup *lookup, int64_t deadline);

#endif
