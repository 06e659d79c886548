#include "store/names.h"

#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "store/workers.h"

/* Each level is twice the one before, and the first free cell is taken: few pages are touched. */
#define FIRST_LEVEL 256
#define PROBES_A_LEVEL 16

#define PIECE sizeof(((prof_name_cell *)0)->words)
#define WORDS (PIECE / sizeof(uint64_t))
#define CUT_MARK "...[cut 0123456789abcdef]"

/* A scraper gets to see a retired name's last counts, unless there are very many such names. */
#define GRACE (60 * PROF_SECOND)
#define MANY_RETIRED 4096

/* A tag is a state, the first configuration, and the last one or the time of retirement. */
enum {
    FREE,
    HELD,
    RETIRED,
    TOTAL, /* the rest of this tag is from the cell's key */
};

#define BEING_FREED (UINT64_C(1) << 2)
#define FIRST_BITS 28
#define TIME_SHIFT 27 /* an eighth of a second */

static uint64_t tag_of(unsigned state, uint64_t first, uint64_t last)
{
    return (last << FIRST_BITS | first % (1U << FIRST_BITS)) << 2 | state;
}

static unsigned state_of(uint64_t tag)
{
    return tag & 3;
}

static uint32_t first_of(uint64_t tag)
{
    return (tag >> 2) % (1U << FIRST_BITS);
}

static int64_t last_of(uint64_t tag)
{
    return (int64_t)(tag >> (2 + FIRST_BITS));
}

static prof_name_cell *cell_at(uint32_t id)
{
    return id - 1 < prof_region.name_capacity ? &prof_region.names[id - 1] : NULL;
}

static uint64_t key_at(uint32_t id)
{
    return cell_at(id) != NULL ? cell_at(id)->key : id;
}

static uint32_t span(void)
{
    uint32_t used = prof_region.header->name_cells_used;
    return used < prof_region.name_capacity ? used : prof_region.name_capacity;
}

/* Keeps `cell` for this worker's life. False if it no longer has `key`. */
static bool hold(prof_name_cell *cell, uint64_t key)
{
    uint32_t own = prof_self.configuration;
    uint64_t tag = cell->tag;

    for (int attempt = 0; attempt < 64 && tag != BEING_FREED; attempt++) {
        uint32_t first = tag != FREE && first_of(tag) < own ? first_of(tag) : own;
        int64_t last = state_of(tag) == HELD && last_of(tag) > own ? last_of(tag) : own;
        uint64_t wanted = state_of(tag) == TOTAL ? tag : tag_of(HELD, first, (uint64_t)last);

        if (tag == wanted || atomic_compare_exchange_strong(&cell->tag, &tag, wanted)) {
            return cell->key == key;
        }
    }
    return false;
}

/* Holds the first cell below `end` on the path of `key` that has it, or with `may_add`, is free. */
static uint32_t probe(uint64_t key, uint32_t end, bool may_add)
{
    uint64_t path = key;

    for (uint32_t start = 0, size = FIRST_LEVEL; start < end; start += size, size *= 2) {
        /* The last level takes what is left. */
        size =
            prof_region.name_capacity - start < 2 * size ? prof_region.name_capacity - start : size;
        path = prof_hash_word(path, start);
        for (uint32_t i = 0, home = (uint32_t)path % size; i < PROBES_A_LEVEL; i++) {
            uint32_t id = 1 + start + (home + i) % size;
            prof_name_cell *cell = cell_at(id);
            uint64_t found = cell->key;

            if (found == 0 && may_add && cell->tag != BEING_FREED) {
                _Atomic uint32_t *used = &prof_region.header->name_cells_used;
                uint32_t seen = *used;
                while (seen < id && !atomic_compare_exchange_weak(used, &seen, id)) {
                }
                found = atomic_compare_exchange_strong(&cell->key, &found, key) ? key : found;
            }
            if (found == key && hold(cell, key)) {
                return id;
            }
        }
    }
    return 0;
}

static uint32_t find(uint64_t key, bool may_add)
{
    uint32_t id = probe(key, span(), false);
    return id == 0 && may_add ? probe(key, prof_region.name_capacity, true) : id;
}

static uint64_t key_of_piece(const uint64_t words[WORDS], uint32_t rest)
{
    return prof_hash_bytes(key_at(rest), words, PIECE) | 1;
}

/* Returns the id of `length` bytes of `text` followed by the name `rest`, or 0. */
static uint32_t put_piece(const char *text, size_t length, uint32_t rest, bool may_add)
{
    uint64_t words[WORDS] = {0};

    memcpy(words, text, length);
    uint32_t id = find(key_of_piece(words, rest), may_add);
    prof_name_cell *cell = cell_at(id);

    /* Everyone fills it, alike: whoever took it may have been frozen since. */
    for (size_t i = 0; cell != NULL && i < WORDS; i++) {
        if (cell->words[i] != words[i]) {
            cell->words[i] = words[i];
        }
    }
    if (cell != NULL && cell->rest != rest) {
        cell->rest = rest;
    }
    return id;
}

static uint32_t put_cut_mark(const char *text, size_t length, bool may_add)
{
    char mark[] = CUT_MARK;
    uint64_t hash = prof_hash_bytes(0, text, length);

    for (char *digit = strchr(mark, '0'); *digit != ']'; digit++, hash >>= 4) {
        *digit = "0123456789abcdef"[hash % 16];
    }
    return put_piece(mark, sizeof(mark) - 1, 0, may_add);
}

static uint32_t put(const char *text, bool may_add)
{
    size_t length = strlen(text);
    uint32_t id = 0;

    if (prof_self.slot == NULL) {
        return 0; /* no sweep would know that this process holds the name */
    }
    if (length > PROF_MAX_NAME) {
        if ((id = put_cut_mark(text, length, may_add)) == 0) {
            return 0;
        }
        length = PROF_MAX_NAME - strlen(CUT_MARK);
        for (int i = 0; i < 3 && (text[length] & 0xc0) == 0x80; i++) {
            length--; /* not within a character */
        }
    }
    do {
        size_t piece = length < PIECE ? length : PIECE;
        length -= piece;
        id = put_piece(text + length, piece, id, may_add);
    } while (length > 0 && id != 0);
    return id;
}

uint32_t prof_names_add(const char *text)
{
    uint32_t id = put(text, true);
    return id != 0 ? id : PROF_NAME_LOST;
}

void prof_names_hold(const char *text)
{
    put(text, false);
}

static uint32_t heap_mark(prof_handle heap)
{
    return (uint32_t)(heap >> PROF_SLOT_BITS);
}

void prof_names_hold_for_heap(uint64_t label, prof_handle heap)
{
    for (; label != 0; label >>= 32) {
        prof_name_cell *cell = cell_at((uint32_t)label);

        for (size_t i = 0; cell != NULL && i <= PROF_MAX_NAME / PIECE + 1; i++) {
            cell->heap = heap_mark(heap);
            cell = cell_at(cell->rest);
        }
    }
}

bool prof_names_read(uint32_t id, char text[PROF_MAX_NAME + 1])
{
    size_t length = 0;

    if (id == 0 || id == PROF_NAME_LOST) {
        stpcpy(text, id == 0 ? "[none]" : "[lost]");
        return true;
    }
    for (size_t pieces = 0; id != 0; pieces++) {
        const prof_name_cell *cell = cell_at(id);
        uint64_t words[WORDS];

        if (cell == NULL || pieces > PROF_MAX_NAME / PIECE + 1) {
            return false;
        }
        for (size_t i = 0; i < WORDS; i++) {
            words[i] = cell->words[i];
        }
        id = cell->rest;
        size_t piece = strnlen((const char *)words, PIECE);
        if (key_of_piece(words, id) != cell->key || length + piece > PROF_MAX_NAME) {
            return false;
        }
        memcpy(text + length, words, piece);
        length += piece;
    }
    text[length] = '\0';
    return true;
}

/* It is from the names' texts, so it stops matching when either is freed. */
static uint64_t key_of_total(uint64_t label)
{
    uint64_t server = prof_hash_word(TOTAL, key_at((uint32_t)(label >> 32)));
    return prof_hash_word(server, key_at((uint32_t)label)) | 1;
}

/* A total's words are its label, then its counters. */
void prof_totals_add(uint64_t label, prof_total which, int64_t amount)
{
    if (amount <= 0) {
        return;
    }
    uint64_t key = key_of_total(label);
    prof_name_cell *cell = label != PROF_LABEL_LOST ? cell_at(find(key, true)) : NULL;

    if (cell == NULL) {
        atomic_fetch_add(&prof_region.header->statistics.lost_totals[which], amount);
        return;
    }
    cell->words[0] = label;
    cell->tag = key << 2 | TOTAL;
    atomic_fetch_add(&cell->words[1 + which], (uint64_t)amount);
}

static bool has_ended(uint32_t id)
{
    uint64_t tag = cell_at(id) != NULL ? cell_at(id)->tag : FREE;
    return state_of(tag) == RETIRED && last_of(tag) < prof_region.header->names_ended_before;
}

bool prof_totals_next(uint32_t *cursor, uint64_t *label, int64_t totals[PROF_TOTAL_END])
{
    while (*cursor < span()) {
        const prof_name_cell *cell = cell_at(++*cursor);
        uint64_t tag = cell->tag;

        *label = cell->words[0];
        for (int i = 0; i < PROF_TOTAL_END; i++) {
            totals[i] = (int64_t)cell->words[1 + i];
        }
        if (state_of(tag) == TOTAL && tag == (key_of_total(*label) << 2 | TOTAL) &&
            !has_ended((uint32_t)(*label >> 32)) && !has_ended((uint32_t)*label)) {
            return true;
        }
    }
    if (*cursor == UINT32_MAX) {
        return false;
    }
    *cursor = UINT32_MAX;
    *label = PROF_LABEL_LOST;
    for (int i = 0; i < PROF_TOTAL_END; i++) {
        totals[i] = prof_region.header->statistics.lost_totals[i];
    }
    return (totals[PROF_TOTAL_CPU] | totals[PROF_TOTAL_REQUESTS]) != 0;
}

static bool has_living_holder(const prof_name_sweep *sweep, uint64_t tag)
{
    for (size_t i = 0; i < sweep->configuration_count; i++) {
        if (sweep->configurations[i] >= first_of(tag) && sweep->configurations[i] <= last_of(tag)) {
            return true;
        }
    }
    return last_of(tag) >= sweep->newest_configuration;
}

static bool has_user(const prof_name_sweep *sweep, const prof_name_cell *cell, uint64_t tag)
{
    bool is_used = false;

    for (prof_name_user *user = sweep->users; user < sweep->users + sweep->user_count; user++) {
        if (user->heap != 0 ? cell->heap == heap_mark(user->heap)
                            : user->started_ns >> TIME_SHIFT <= last_of(tag) &&
                                  user->last_configuration >= first_of(tag)) {
            user->cells++;
            is_used = true;
        }
    }
    return is_used;
}

static void release(prof_name_cell *cell, uint64_t tag)
{
    if (atomic_compare_exchange_strong(&cell->tag, &tag, BEING_FREED)) {
        for (size_t i = 0; i < WORDS; i++) {
            cell->words[i] = 0;
        }
        cell->heap = 0;
        cell->key = 0;
        cell->tag = FREE;
    }
}

bool prof_names_sweep(const prof_name_sweep *sweep)
{
    int64_t began = sweep->began_ns >> TIME_SHIFT;
    uint64_t now = (uint64_t)prof_now() >> TIME_SHIFT;
    uint32_t used = 0;
    uint32_t retired = 0;

    for (uint32_t id = 1, end = span(); id <= end; id++) {
        prof_name_cell *cell = cell_at(id);
        uint64_t tag = cell->tag;

        if (state_of(tag) == HELD && !has_living_holder(sweep, tag)) {
            atomic_compare_exchange_strong(&cell->tag, &tag, tag_of(RETIRED, first_of(tag), now));
        }
        used += cell->key != 0;
        retired += state_of(cell->tag) == RETIRED;
    }
    bool is_short = used > prof_region.name_capacity / 2;
    bool is_crowded = is_short || retired > MANY_RETIRED + (used - retired) / 2;
    int64_t ended_before = is_crowded ? began : began - (GRACE >> TIME_SHIFT);

    /* A series that has ended does not come back when the crowd has gone. */
    if (ended_before > prof_region.header->names_ended_before ||
        prof_region.header->names_ended_before > (int64_t)now) {
        prof_region.header->names_ended_before = ended_before;
    }
    for (uint32_t id = 1, end = span(); id <= end; id++) {
        prof_name_cell *cell = cell_at(id);
        uint64_t tag = cell->tag;

        if (state_of(tag) == RETIRED && last_of(tag) < ended_before &&
            !has_user(sweep, cell, tag)) {
            release(cell, tag);
            used--;
        }
    }
    for (uint32_t id = 1, end = span(); id <= end; id++) {
        prof_name_cell *cell = cell_at(id);
        uint64_t tag = cell->tag;

        if (state_of(tag) == TOTAL && cell->key != key_of_total(cell->words[0])) {
            release(cell, tag);
            used--;
        }
    }
    return is_short && used > prof_region.name_capacity / 2;
}
