#include "symbols/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <setjmp.h>

#include "base/clock.h"
#include "base/memory.h"
#include "symbols/dwarf_image.h"

#define MAX_IMAGE_SIZE ((uint64_t)40 * 1024 * 1024)
#define MAX_ROWS 600000 /* libdw keeps about 60 bytes for each */
#define MAX_NESTING 32

typedef struct {
    prof_lookup *lookup;
    int64_t deadline;
    size_t rows;
    bool over_budget;
    Dwarf_Die unit;
    Dwarf_Die function; /* that of the previous address, which the next is likely to share */
    bool has_function;
} line_search;

/* libdw's own handler exits the process, and ours is given no argument. */
static _Thread_local jmp_buf *out_of_memory_exit;

__attribute__((noreturn)) static void on_out_of_memory(void)
{
    longjmp(*out_of_memory_exit, 1);
}

static bool is_container(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_lexical_block || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type;
}

/* The outermost entry below `parent` that has this tag and covers the address. */
static bool find_below(Dwarf_Die *parent, int wanted_tag, uint64_t address, int depth,
                       Dwarf_Die *found)
{
    Dwarf_Die child;

    for (int status = depth < MAX_NESTING ? dwarf_child(parent, &child) : 1; status == 0;
         status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);

        if (tag == wanted_tag && dwarf_haspc(&child, address) == 1) {
            *found = child;
            return true;
        }
        /* A lambda's code can be described inside the function that defines it. */
        bool may_hold = is_container(tag) || (tag == DW_TAG_subprogram && tag == wanted_tag);
        if (may_hold && find_below(&child, wanted_tag, address, depth + 1, found)) {
            return true;
        }
    }
    return false;
}

static bool find_inlined_call(line_search *search, uint64_t address, Dwarf_Die *call)
{
    if (!search->has_function || dwarf_haspc(&search->function, address) != 1) {
        search->has_function =
            find_below(&search->unit, DW_TAG_subprogram, address, 0, &search->function);
    }
    return search->has_function &&
           find_below(&search->function, DW_TAG_inlined_subroutine, address, 0, call);
}

static bool read_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), value) == 0;
}

static const char *find_position(line_search *search, uint64_t address, Dwarf_Word *line)
{
    Dwarf_Die call;
    Dwarf_Files *files;
    Dwarf_Word file;
    int number;

    if (find_inlined_call(search, address, &call)) {
        bool known = read_number(&call, DW_AT_call_file, &file) &&
                     read_number(&call, DW_AT_call_line, line) &&
                     dwarf_getsrcfiles(&search->unit, &files, NULL) == 0;
        return known ? dwarf_filesrc(files, file, NULL, NULL) : NULL;
    }
    Dwarf_Line *row = dwarf_getsrc_die(&search->unit, address);
    if (row == NULL || dwarf_lineno(row, &number) != 0) {
        return NULL;
    }
    *line = (Dwarf_Word)number;
    return dwarf_linesrc(row, NULL, NULL);
}

static bool within_budget(line_search *search)
{
    search->over_budget = search->rows > MAX_ROWS || prof_now() >= search->deadline;
    return !search->over_budget;
}

static void search_range(line_search *search, uint64_t start, uint64_t end)
{
    prof_lookup *lookup = search->lookup;

    for (prof_query *query = prof_lookup_from(lookup, start);
         query < prof_lookup_end(lookup) && query->address < end && within_budget(search);
         query++) {
        Dwarf_Word line = 0;
        const char *file = find_position(search, query->address, &line);

        if (file != NULL && line > 0 && line <= INT32_MAX) {
            prof_site *site = prof_profile_site(lookup->profile, query->site);

            site->file = prof_profile_text(lookup->profile, file);
            site->line = (uint32_t)line;
        }
    }
}

static void search_unit(line_search *search)
{
    Dwarf_Addr base, start, end;
    Dwarf_Lines *rows;
    size_t row_count = 0;

    search->has_function = false;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&search->unit, next, &base, &start, &end)) > 0;) {
        /* The linker moves code that it discarded to address 0 or 1. */
        if (start > 1 && start < end && prof_lookup_wants(search->lookup, start, end - start)) {
            if (dwarf_getsrclines(&search->unit, &rows, &row_count) != 0) {
                return;
            }
            search_range(search, start, end);
        }
    }
    search->rows += row_count;
}

/* Asks each unit for its ranges, because clang writes no .debug_aranges. */
static void search_units(Dwarf *dwarf, line_search *search)
{
    Dwarf_Off next;
    size_t header_size;

    for (Dwarf_Off offset = 0;
         dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
         within_budget(search);
         offset = next) {
        if (dwarf_offdie(dwarf, offset + header_size, &search->unit) != NULL) {
            search_unit(search);
        }
    }
}

static bool search_guarded(Dwarf *dwarf, line_search *search)
{
    jmp_buf landing;

    if (setjmp(landing) != 0) {
        out_of_memory_exit = NULL;
        return false;
    }
    out_of_memory_exit = &landing;
    dwarf_new_oom_handler(dwarf, on_out_of_memory);
    search_units(dwarf, search);
    out_of_memory_exit = NULL;
    return true;
}

prof_lines_result prof_find_lines(const prof_elf *elf, prof_lookup *lookup, int64_t deadline)
{
    line_search search = {.lookup = lookup, .deadline = deadline};
    uint64_t size = prof_dwarf_image_size(elf);

    if (size == 0) {
        return PROF_LINES_ABSENT;
    }
    if (size > MAX_IMAGE_SIZE || !within_budget(&search)) {
        return PROF_LINES_OVER_BUDGET;
    }
    prof_bytes image = prof_dwarf_image_build(elf, size, deadline);
    if (image.size == 0) {
        return within_budget(&search) ? PROF_LINES_ABSENT : PROF_LINES_OVER_BUDGET;
    }
    errno = 0;
    Elf *parsed = elf_memory(image.data, image.size);
    Dwarf *dwarf = parsed != NULL ? dwarf_begin_elf(parsed, DWARF_C_READ, NULL) : NULL;
    bool finished = dwarf == NULL || search_guarded(dwarf, &search);

    *elf->out_of_memory |= !finished || errno == ENOMEM;
    dwarf_end(dwarf);
    elf_end(parsed);
    prof_free(image.data);
    return search.over_budget ? PROF_LINES_OVER_BUDGET : PROF_LINES_READ;
}
