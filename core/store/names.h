/*
 * Stores the names of servers and locations, and each label's totals, and reclaims them.
 *
 * They are in cells of one size, found by a hash of their text. A longer name is a chain of cells,
 * each a name of its own. A cell's tag moves by compare-and-swap:
 *
 *     free -> held by a range of configurations <-> retired at a time -> being freed -> free
 *
 * A worker that asks for an id widens the range to its own configuration, and may then keep the id
 * for life. A name retires when no worker of its range is left. It is freed when no capture that
 * ran while it was held is left either, so an id in a capture never comes to mean another name.
 */
#ifndef PROF_STORE_NAMES_H
#define PROF_STORE_NAMES_H

#include "store/region.h"

#define PROF_MAX_NAME 2048

/* The id of a name that had no room. It reads as "[lost]". */
#define PROF_NAME_LOST UINT32_MAX
#define PROF_LABEL_LOST UINT64_MAX

/*
 * Returns the id of `text`, which is the same in every worker, or PROF_NAME_LOST. A text beyond
 * PROF_MAX_NAME is cut, and ends in "...[cut HASH]".
 */
uint32_t prof_names_add(const char *text);

/* Keeps `text` and its totals for this worker's configuration, if it is stored already. */
void prof_names_hold(const char *text);

/* Keeps the names of `label` for as long as the continuous heap capture `heap` exists. */
void prof_names_hold_for_heap(uint64_t label, prof_handle heap);

/* Copies the name of `id` to `text`; that of 0 is "[none]". False if `id` is garbage. */
bool prof_names_read(uint32_t id, char text[PROF_MAX_NAME + 1]);

/* Adds `amount` to a total of `label`, or of PROF_LABEL_LOST if there is no room. */
void prof_totals_add(uint64_t label, prof_total which, int64_t amount);

/*
 * Reads the next label whose names are in use, and its totals. Zero `*cursor` at first. False after
 * the last.
 */
bool prof_totals_next(uint32_t *cursor, uint64_t *label, int64_t totals[PROF_TOTAL_END]);

/* A capture, or a run of them, that may refer to retired names. */
typedef struct {
    int64_t started_ns;
    uint32_t last_configuration;
    prof_handle heap; /* not 0 for a continuous heap, which marks its own names instead */
    uint32_t cells;   /* the sweep counts here what it had to keep */
} prof_name_user;

/* What a sweep may rely on. Fill it in the order of its fields, so that each covers the next. */
typedef struct {
    int64_t began_ns;
    uint32_t newest_configuration;
    const uint32_t *configurations; /* of the living workers */
    size_t configuration_count;
    prof_name_user *users;
    size_t user_count;
} prof_name_sweep;

/* Retires and frees what `sweep` shows to be unused. Returns whether cells are still short. */
bool prof_names_sweep(const prof_name_sweep *sweep);

#endif
