#include "engines/heap/builtin/mappings.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/hash.h"
#include "engines/heap/builtin/accounting.h"

#define SMALLEST_CLASS 12
#define LARGEST_CLASS 62
#define MOST_SEARCHES 1000

typedef struct {
    uintptr_t start;
    uintptr_t end;
    bool found;
} range;

/* Bit N: some mapping has had a length of at most 2^N, and more than half of that. */
static _Atomic uint64_t classes_used;

/* While these differ, what remains of some mapping is missing from the table. */
static _Atomic uint64_t splits_begun;
static _Atomic uint64_t splits_ended;

static uintptr_t key_of(uintptr_t cell, unsigned order)
{
    return prof_hash_word(order, cell);
}

uintptr_t prof_mappings_key(uintptr_t address, size_t length)
{
    unsigned order = SMALLEST_CLASS;

    while (order < LARGEST_CLASS && (size_t)1 << order < length) {
        order++;
    }
    atomic_fetch_or(&classes_used, UINT64_C(1) << order);
    return key_of(address >> order, order);
}

/* Moves a part of `whole`, with its share of the bytes, out of `gone` and back into the table. */
static void keep(const prof_live_item *whole, uintptr_t start, uintptr_t end, prof_live_item *gone)
{
    prof_live_item part = *gone;

    part.address = start;
    part.length = end - start;
    part.value = (int64_t)((double)whole->value / (double)whole->length * (double)part.length);
    gone->value -= part.value;
    gone->count = 0;
    prof_accounting_follow(prof_mappings_key(part.address, part.length), &part);
}

static void release_overlap(void *context, prof_live_ticket ticket, const prof_live_item *item)
{
    range *unmapped = context;
    uintptr_t end = item->address + item->length;
    prof_live_item gone = *item;

    if (item->length == 0 || end <= unmapped->start || item->address >= unmapped->end) {
        return;
    }
    bool splits = item->address < unmapped->start || end > unmapped->end;
    unmapped->found = true;
    splits_begun += splits;
    if (prof_live_remove(ticket, &gone)) {
        if (item->address < unmapped->start) {
            keep(item, item->address, unmapped->start, &gone);
        }
        if (end > unmapped->end) {
            keep(item, unmapped->end, end, &gone);
        }
        prof_accounting_credit(&gone);
    }
    splits_ended += splits;
}

static void search(range *unmapped)
{
    if ((unmapped->end - unmapped->start) >> SMALLEST_CLASS > PROF_LIVE_CAPACITY) {
        prof_live_each(release_overlap, unmapped);
        return;
    }
    for (uint64_t left = classes_used; left != 0; left &= left - 1) {
        unsigned order = (unsigned)__builtin_ctzll(left);
        uintptr_t first = unmapped->start >> order;

        /* A mapping reaches at most into the cell after its own. */
        for (uintptr_t cell = first - (first > 0); cell <= (unmapped->end - 1) >> order; cell++) {
            if (prof_live_may_hold(key_of(cell, order))) {
                prof_live_each_near(key_of(cell, order), release_overlap, unmapped);
            }
        }
    }
}

bool prof_mappings_release(uintptr_t address, size_t length)
{
    range unmapped = {address, address + length, false};

    /* Another thread may be splitting the same mapping: search until none did meanwhile. */
    for (int i = 0; i < MOST_SEARCHES && unmapped.start < unmapped.end && prof_live_is_ours();
         i++) {
        uint64_t settled = splits_ended;
        search(&unmapped);
        if (splits_begun == settled) {
            break;
        }
        if (splits_begun != splits_ended) {
            sched_yield();
        }
    }
    return unmapped.found;
}

/* The fields of a line of /proc/self/maps, with the dash as one more separator. */
enum {
    START,
    END,
    PERMISSIONS,
    OFFSET,
    DEVICE,
    INODE,
    FIELDS,
};

typedef struct {
    unsigned field;
    bool is_readable;
    uintptr_t numbers[FIELDS];
} maps_line;

/* True when the line's numbers are complete. The inode is read as hexadecimal: only 0 matters. */
static bool read_character(maps_line *line, char next)
{
    if (next == '\n') {
        *line = (maps_line){0};
    } else if (line->field < FIELDS && (next == ' ' || (next == '-' && line->field == START))) {
        return ++line->field == FIELDS;
    } else if (line->field == PERMISSIONS) {
        line->is_readable |= next == 'r';
    } else if (line->field < FIELDS) {
        uintptr_t digit = (uintptr_t)(next <= '9' ? next - '0' : next - 'a' + 10);
        line->numbers[line->field] = line->numbers[line->field] << 4 | digit;
    }
    return false;
}

/* Raw system calls, because a thread must not be cancelled in mremap. */
bool prof_mapping_is_anonymous(uintptr_t address)
{
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    maps_line line = {0};
    bool is_found = false;
    char text[512]; /* this may be a fiber's stack */

    for (long size; !is_found && (size = syscall(SYS_read, file, text, sizeof(text))) > 0;) {
        for (long i = 0; i < size && !is_found; i++) {
            is_found = read_character(&line, text[i]) && address < line.numbers[END];
        }
    }
    if (file >= 0) {
        syscall(SYS_close, file);
    }
    return is_found && address >= line.numbers[START] && line.numbers[INODE] == 0 &&
           line.is_readable;
}
