/*
 * Finds the .eh_frame entry (FDE) that covers an address, by the sorted table in .eh_frame_hdr.
 * Works on files and on loaded objects alike, trusts no byte, and is signal-safe.
 * All addresses are ELF virtual addresses.
 */
#ifndef PROF_UNWIND_FRAME_INDEX_H
#define PROF_UNWIND_FRAME_INDEX_H

#include "unwind/cursor.h"

/* The PT_LOAD segment that holds .eh_frame_hdr and .eh_frame. Zeroed, it covers nothing. */
typedef struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;       /* of bytes[0] */
    uint64_t index_address; /* of .eh_frame_hdr, inside bytes */
} prof_frame_tables;

/* An FDE together with its CIE. The cursors point into the tables. */
typedef struct {
    uint64_t start;
    uint64_t end;
    prof_cursor initial_instructions;
    prof_cursor instructions;
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_column;
    uint8_t pointer_encoding;
    bool is_signal_frame;
} prof_frame_entry;

/* Finds the range [*start, *end) of the function whose FDE covers `address`. False if none does. */
bool prof_find_function(const prof_frame_tables *tables, uint64_t address, uint64_t *start,
                        uint64_t *end);

bool prof_find_frame_entry(const prof_frame_tables *tables, uint64_t address,
                           prof_frame_entry *entry);

/* Shrinks [*start, *end) to the stretch around an uncovered `address` that no FDE covers. */
void prof_narrow_to_gap(const prof_frame_tables *tables, uint64_t address, uint64_t *start,
                        uint64_t *end);

/* Reads a pointer in a DW_EH_PE encoding. `cursor` must point into the tables. */
uint64_t prof_read_encoded(const prof_frame_tables *tables, prof_cursor *cursor, uint8_t encoding);

#endif
