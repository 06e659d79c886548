/* Labels for the thread that accepts and dispatches connections. */
#include "context/labels.h"

#include "base/thread.h"
#include "store/dictionary.h"
#include "store/workers.h"
#include "unwind/unwind.h"

static uint32_t listener_object;

void prof_label_listener(uintptr_t address)
{
    uint32_t id = prof_is_worker() ? prof_frame_object(prof_unwind_locate(address)) : 0;
    prof_record object;

    if (prof_record_read(id, PROF_RECORD_OBJECT, &object) &&
        object.key_size >= sizeof(prof_object_identity)) {
        prof_object_identity identity;
        memcpy(&identity, object.key, sizeof(identity));
        listener_object = identity.is_main ? 0 : id;
    }
}

void prof_label_recognize_listener(const prof_frame *frames, size_t depth)
{
    prof_work work = listener_object != 0 ? prof_work_of(&prof_own_thread) : (prof_work){0};

    if (listener_object == 0 || work.label != 0 || work.connection != 0 ||
        prof_thread_id() == prof_self.pid) {
        return;
    }
    for (size_t i = 0; i < depth; i++) {
        if (prof_frame_object(frames[i]) == listener_object) {
            prof_label_set_pending(PROF_NEXT_CONNECTION);
            return;
        }
    }
}
