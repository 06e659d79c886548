#include "context/labels.h"

#include "context/pending.h"
#include "store/names.h"

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_acquire)

PROF_THREAD_LOCAL prof_thread_state prof_own_thread;
prof_last_label prof_last_labels[1 << PROF_LAST_LABEL_BITS];

static uint32_t name_id(prof_name *name)
{
    uint32_t id = name != NULL ? __atomic_load_n(&name->id, __ATOMIC_RELAXED) : 0;

    if (id == 0 && name != NULL && name->text != NULL) {
        id = prof_names_add(name->text);
        __atomic_store_n(&name->id, id != PROF_NAME_LOST ? id : 0, __ATOMIC_RELAXED);
    }
    return id;
}

prof_label prof_label_of_new_names(prof_name *server, prof_name *location)
{
    return (prof_label)name_id(server) << 32 | name_id(location);
}

prof_label prof_label_last_on(uint64_t connection)
{
    prof_last_label *last = &prof_last_labels[prof_hash_index(connection, PROF_LAST_LABEL_BITS)];
    prof_label label = LOAD(last->label);

    return (LOAD(last->check) ^ label) == connection ? label : 0;
}

prof_work prof_work_of(const prof_thread_state *thread)
{
    uint64_t connection = LOAD(thread->connection);

    return (prof_work){connection == 0 ? LOAD(thread->label) : prof_label_last_on(connection),
                       connection, LOAD(thread->request), 0};
}

void prof_label_move_pending(uint64_t from, uint64_t to)
{
    if (prof_pending_may_exist(from)) {
        /* No further request may come to resolve them. */
        prof_pending_transfer(from, to, prof_label_last_on(to));
    }
}
