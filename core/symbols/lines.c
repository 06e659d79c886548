/* Files and lines, from DWARF. */
#include "symbols/sources.h"

#include <dwarf.h>
#include <errno.h>
#include <setjmp.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/imports.h"
#include "base/memory.h"
#include "symbols/dwarf_image.h"
#include "unwind/cursor.h"

#define MAX_IMAGE_SIZE ((uint64_t)40 * 1024 * 1024)
#define MAX_ROWS 600000                /* libdw keeps about 60 bytes for each */
#define MAX_PROGRAM_SIZE (1024 * 1024) /* libdw expands a whole line program at once */
#define HEADROOM ((size_t)64 * 1024 * 1024)
#define MAX_NESTING 32

typedef struct {
    prof_lookup *lookup;
    int64_t deadline;
    size_t rows;
    bool over_budget;
    bool skipped_unit;
    prof_bytes programs; /* .debug_line */
    Dwarf_Files *files;  /* of the current unit */
} line_search;

/* libdw's own handler exits the process, and ours is given no argument. */
static _Thread_local jmp_buf *out_of_memory_exit;

__attribute__((noreturn)) static void on_out_of_memory(void)
{
    longjmp(*out_of_memory_exit, 1);
}

/*
 * libdw does not check every allocation: a failed one for a hash table ends in a fault or an
 * assertion. So it runs only if far more than it needs can be had, and stops at the first ENOMEM.
 */
static bool has_headroom(void)
{
    void *space = mmap(NULL, HEADROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return space != MAP_FAILED && munmap(space, HEADROOM) == 0;
}

static bool within_budget(line_search *search)
{
    search->over_budget |=
        errno == ENOMEM || search->rows > MAX_ROWS || prof_now() >= search->deadline;
    return !search->over_budget;
}

/* The wanted addresses inside an entry. Starts zeroed. */
typedef struct {
    ptrdiff_t next_range;
    Dwarf_Addr base;
    Dwarf_Addr end;
    const prof_query *next;
} covered_queries;

static const prof_query *next_covered(const prof_lookup *lookup, Dwarf_Die *entry,
                                      covered_queries *covered)
{
    while (covered->next == NULL || covered->next == prof_lookup_end(lookup) ||
           covered->next->address >= covered->end) {
        Dwarf_Addr start;

        covered->next_range = prof_import.dwarf_ranges(entry, covered->next_range, &covered->base,
                                                       &start, &covered->end);
        if (covered->next_range <= 0) {
            return NULL;
        }
        /* The linker moves code that it discarded to address 0 or 1. */
        covered->next = start > 1 ? prof_lookup_from(lookup, start) : NULL;
    }
    return covered->next++;
}

/* The first answer for a site stands. */
static void set_position(line_search *search, const prof_query *query, const char *file,
                         Dwarf_Word line)
{
    prof_profile *profile = search->lookup->profile;
    prof_site *site = prof_profile_site(profile, query->site);

    if (site->line == 0 && file != NULL && line > 0 && line <= INT32_MAX) {
        site->file = prof_profile_text(profile, file);
        site->line = (uint32_t)line;
    }
}

static bool read_number(Dwarf_Die *entry, unsigned name, Dwarf_Word *value)
{
    Dwarf_Attribute attribute;
    return prof_import.dwarf_formudata(prof_import.dwarf_attr(entry, name, &attribute), value) == 0;
}

static void place_at_call(line_search *search, Dwarf_Die *call)
{
    covered_queries covered = {0};
    Dwarf_Word file, line;

    for (const prof_query *query; (query = next_covered(search->lookup, call, &covered)) != NULL;) {
        if (read_number(call, DW_AT_call_file, &file) &&
            read_number(call, DW_AT_call_line, &line)) {
            set_position(search, query, prof_import.dwarf_filesrc(search->files, file, NULL, NULL),
                         line);
        }
    }
}

/* Types count, because a lambda's code is described inside its class. */
static bool may_hold_code(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
           tag == DW_TAG_class_type || tag == DW_TAG_structure_type;
}

/* Visits the outermost inlined calls below `parent`. */
static void search_calls(line_search *search, Dwarf_Die *parent, int depth)
{
    Dwarf_Die child;

    for (int status = depth < MAX_NESTING && within_budget(search)
                          ? prof_import.dwarf_child(parent, &child)
                          : 1;
         status == 0 && !search->over_budget;
         status = prof_import.dwarf_siblingof(&child, &child)) {
        int tag = prof_import.dwarf_tag(&child);

        if (tag == DW_TAG_inlined_subroutine) {
            place_at_call(search, &child);
        } else if (may_hold_code(tag)) {
            search_calls(search, &child, depth + 1);
        }
    }
}

static bool has_small_program(line_search *search, Dwarf_Die *unit)
{
    prof_cursor program = prof_cursor_over(search->programs.data, search->programs.size);
    Dwarf_Word offset;

    if (!read_number(unit, DW_AT_stmt_list, &offset)) {
        return false;
    }
    prof_cursor_take(&program, offset);
    uint64_t size = prof_cursor_u32(&program);
    if (size == UINT32_MAX) {
        size = prof_cursor_u64(&program);
    }
    search->skipped_unit |= size > MAX_PROGRAM_SIZE;
    return size <= MAX_PROGRAM_SIZE;
}

static void search_unit(line_search *search, Dwarf_Die *unit)
{
    covered_queries covered = {0};
    const prof_query *query = next_covered(search->lookup, unit, &covered);
    Dwarf_Lines *rows;
    size_t row_count;

    if (query == NULL || !has_small_program(search, unit) ||
        prof_import.dwarf_getsrclines(unit, &rows, &row_count) != 0 ||
        prof_import.dwarf_getsrcfiles(unit, &search->files, NULL) != 0) {
        return;
    }
    search_calls(search, unit, 0);
    for (; query != NULL && within_budget(search);
         query = next_covered(search->lookup, unit, &covered)) {
        Dwarf_Line *row = prof_import.dwarf_getsrc_die(unit, query->address);
        int line;

        if (row != NULL && prof_import.dwarf_lineno(row, &line) == 0) {
            set_position(search, query, prof_import.dwarf_linesrc(row, NULL, NULL),
                         (Dwarf_Word)line);
        }
    }
    search->rows += row_count;
}

/* Asks each unit for its ranges, because clang writes no .debug_aranges. */
static void search_units(Dwarf *dwarf, line_search *search)
{
    Dwarf_Die unit;
    Dwarf_Off next;
    size_t header_size;

    for (Dwarf_Off offset = 0;
         prof_import.dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
         within_budget(search);
         offset = next) {
        if (prof_import.dwarf_offdie(dwarf, offset + header_size, &unit) != NULL &&
            within_budget(search)) {
            search_unit(search, &unit);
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
    prof_import.dwarf_new_oom_handler(dwarf, on_out_of_memory);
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
    errno = 0;
    if (size > MAX_IMAGE_SIZE || !within_budget(&search)) {
        return PROF_LINES_OVER_BUDGET;
    }
    prof_bytes image = prof_dwarf_image_build(elf, size, deadline);
    if (image.size == 0) {
        return within_budget(&search) ? PROF_LINES_ABSENT : PROF_LINES_OVER_BUDGET;
    }
    search.programs = prof_dwarf_image_lines(image);
    Elf *parsed = has_headroom() ? prof_import.elf_memory(image.data, image.size) : NULL;
    Dwarf *dwarf = parsed != NULL ? prof_import.dwarf_begin_elf(parsed, DWARF_C_READ, NULL) : NULL;
    bool finished = dwarf == NULL || search_guarded(dwarf, &search);

    search.over_budget |= !finished || errno == ENOMEM;
    prof_import.dwarf_end(dwarf);
    prof_import.elf_end(parsed);
    prof_free(image.data);
    return search.over_budget || search.skipped_unit ? PROF_LINES_OVER_BUDGET : PROF_LINES_READ;
}
