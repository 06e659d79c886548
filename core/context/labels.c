#include "context/labels.h"

#include "base/thread.h"
#include "context/pending.h"
#include "store/dictionary.h"

#define REMEMBERED_BITS 12

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)
#define STORE(variable, value) atomic_store_explicit(&(variable), (value), memory_order_release)

PROF_THREAD_LOCAL prof_thread_state prof_own_thread;

typedef struct {
    _Atomic prof_label label;
    _Atomic uint64_t check; /* connection ^ label, which exposes a torn pair */
} last_label;

static last_label last_labels[1 << REMEMBERED_BITS];

static last_label *remembered(uint64_t connection)
{
    return &last_labels[prof_hash_index(connection, REMEMBERED_BITS)];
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

prof_label prof_label_last_on(uint64_t connection)
{
    prof_label label = LOAD(remembered(connection)->label);
    return (LOAD(remembered(connection)->check) ^ label) == connection ? label : 0;
}

prof_work prof_work_read(const prof_label_cell *cell)
{
    uint64_t connection = LOAD(cell->connection);

    return (prof_work){connection == 0 ? LOAD(cell->label) : prof_label_last_on(connection),
                       connection};
}

void prof_label_claim(uint64_t connection, prof_label label)
{
    last_label *last = remembered(connection);

    prof_label_set(label);
    STORE(last->label, label);
    STORE(last->check, connection ^ label);
    if (prof_pending_may_exist(connection)) {
        prof_pending_resolve(connection, label);
    }
}

void prof_label_hand_over(uint64_t from, uint64_t to)
{
    if (prof_pending_may_exist(from)) {
        /* No further request may come to resolve them. */
        prof_pending_transfer(from, to, prof_label_last_on(to));
    }
}
