#include "context/labels.h"

#include "base/hash.h"
#include "base/thread.h"
#include "capture/captures.h"
#include "capture/record.h"
#include "store/dictionary.h"

#define REMEMBERED_BITS 12
#define ROOM_BITS 8
#define SEATS 8
#define BEING_WRITTEN UINT64_MAX

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define STORE(variable, value) atomic_store_explicit(&(variable), (value), memory_order_release)

PROF_THREAD_LOCAL prof_thread_state prof_own_thread;

typedef struct {
    _Atomic prof_label label;
    _Atomic uint64_t check; /* connection ^ label, which exposes a torn pair */
} last_label;

static last_label last_labels[1 << REMEMBERED_BITS];

typedef struct {
    _Atomic uint64_t connections[SEATS];
    prof_waiting_sample samples[SEATS];
    _Atomic unsigned next_seat;
} waiting_room;

static waiting_room waiting_rooms[1 << ROOM_BITS];

/* Every request looks here, so these are apart from the rooms, in few cache lines. */
static _Atomic uint8_t seats_taken[1 << ROOM_BITS];

static last_label *remembered(uint64_t connection)
{
    return &last_labels[prof_hash_index(connection, REMEMBERED_BITS)];
}

static size_t room_of(uint64_t connection)
{
    return prof_hash_index(connection, ROOM_BITS);
}

static uint32_t name_id(prof_name *name)
{
    uint32_t id = name != NULL ? __atomic_load_n(&name->id, __ATOMIC_RELAXED) : 0;

    if (id == 0 && name != NULL && name->text != NULL) {
        id = prof_dictionary_add_name(name->text);
        __atomic_store_n(&name->id, id, __ATOMIC_RELAXED);
    }
    return id;
}

prof_label prof_label_of_new_names(prof_name *server, prof_name *location)
{
    return (prof_label)name_id(server) << 32 | name_id(location);
}

static prof_label last_label_of(uint64_t connection)
{
    prof_label label = LOAD(remembered(connection)->label);
    return (LOAD(remembered(connection)->check) ^ label) == connection ? label : 0;
}

prof_label prof_label_read(const prof_label_cell *cell, uint64_t *connection)
{
    *connection = LOAD(cell->connection);
    return *connection == 0 ? LOAD(cell->label) : last_label_of(*connection);
}

prof_label prof_label_current(uint64_t *connection)
{
    return prof_label_read(&prof_own_thread.label, connection);
}

void prof_label_keep_waiting(uint64_t connection, const prof_waiting_sample *sample)
{
    waiting_room *room = &waiting_rooms[room_of(connection)];
    unsigned seat = atomic_fetch_add(&room->next_seat, 1) % SEATS;
    uint64_t ousted = atomic_exchange(&room->connections[seat], BEING_WRITTEN);

    if (ousted != BEING_WRITTEN) {
        seats_taken[room_of(connection)] += ousted == 0;
        room->samples[seat] = *sample;
        STORE(room->connections[seat], connection);
    }
}

/* True if the seat was the connection's. The caller must then store whose it is. */
static bool hold_seat(waiting_room *room, size_t seat, uint64_t connection)
{
    return LOAD(room->connections[seat]) == connection &&
           atomic_compare_exchange_strong(&room->connections[seat], &connection, BEING_WRITTEN);
}

void prof_label_keep_waiting_longer(uint64_t connection, const prof_waiting_sample *sample)
{
    waiting_room *room = &waiting_rooms[room_of(connection)];
    bool has_entry = false;

    for (size_t seat = 0; seat < SEATS && !has_entry; seat++) {
        if (hold_seat(room, seat, connection)) {
            prof_waiting_sample *earlier = &room->samples[seat];
            has_entry = earlier->capture == sample->capture && earlier->sample == sample->sample;
            if (has_entry) {
                earlier->count += sample->count;
                earlier->value += sample->value;
            }
            STORE(room->connections[seat], connection);
        }
    }
    if (!has_entry) {
        prof_label_keep_waiting(connection, sample);
    }
}

static bool take_waiting(uint64_t connection, prof_waiting_sample *sample)
{
    waiting_room *room = &waiting_rooms[room_of(connection)];

    for (size_t seat = 0; seat < SEATS; seat++) {
        if (hold_seat(room, seat, connection)) {
            *sample = room->samples[seat];
            seats_taken[room_of(connection)]--;
            STORE(room->connections[seat], 0);
            return true;
        }
    }
    return false;
}

static void move_sample(prof_waiting_sample *waiting, prof_label label)
{
    prof_capture *capture = prof_capture_pin(waiting->capture);

    if (capture != NULL && prof_capture_is_running(capture)) {
        if (waiting->move != NULL) {
            waiting->move(capture, waiting, label);
        } else {
            waiting->sample = prof_record_relabel(capture, waiting->sample, label, waiting->count,
                                                  waiting->value);
        }
    }
    prof_capture_unpin(capture);
}

PROF_SELDOM static void claim_waiting(uint64_t connection, prof_label label)
{
    prof_waiting_sample waiting;

    for (int i = 0; i < SEATS && take_waiting(connection, &waiting); i++) {
        move_sample(&waiting, label);
    }
}

void prof_label_claim(uint64_t connection, prof_label label)
{
    last_label *last = remembered(connection);

    prof_label_set(label);
    STORE(last->label, label);
    STORE(last->check, connection ^ label);
    if (LOAD(seats_taken[room_of(connection)]) != 0) {
        claim_waiting(connection, label);
    }
}

void prof_label_hand_over(uint64_t from, uint64_t to)
{
    prof_waiting_sample waiting;

    if (LOAD(seats_taken[room_of(from)]) == 0) {
        return;
    }
    for (int i = 0; i < SEATS && take_waiting(from, &waiting); i++) {
        /* No further request may come to claim it. */
        if (waiting.move == NULL && last_label_of(to) != 0) {
            move_sample(&waiting, last_label_of(to));
        }
        prof_label_keep_waiting(to, &waiting);
    }
}
