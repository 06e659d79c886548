#include "engines/latency/states.h"

#include <poll.h>

#include "engines/latency/stacks.h"
#include "host/host.h"

static prof_ref stack_of_steps(prof_tracker *tracker, const prof_request_state *state)
{
    if (state->script != 0) {
        return prof_stack_store_script(tracker->capture, state);
    }
    uint64_t hash = prof_state_hash(state);
    size_t index = prof_hash_index(hash, PROF_KNOWN_STATE_BITS);

    if (tracker->known_states[index].hash != hash) {
        tracker->known_states[index].hash = hash;
        tracker->known_states[index].stack =
            prof_stack_store(tracker->capture, state, NULL, NULL, 0);
    }
    return tracker->known_states[index].stack;
}

static bool find_thread(prof_flight *flight, pid_t id)
{
    prof_serving_thread thread;

    for (size_t i = 0, span = prof_threads_span(); i < span; i++) {
        size_t index = (flight->thread_index + i) % span;

        if (prof_serving_read(index, &thread) && thread.id == id) {
            flight->thread_index = (uint32_t)index;
            return thread.work.request == flight->id;
        }
    }
    return false;
}

/* Returns the steps of `state`, and below them the adapter's name for `wait`, or else its stack. */
static prof_ref stack_of_wait(prof_tracker *tracker, size_t thread_index,
                              const prof_request_state *state, const prof_wait *wait)
{
    prof_request_state named = *state;
    prof_blocked_call call = {
        .thread_index = thread_index,
        .is_lock = wait->trace.frames[0] == PROF_FRAME_WAIT_LOCK,
        .polled_fd = wait->polled.fd,
        .polls_for_writing = (wait->polled.events & POLLOUT) != 0,
        .frames = wait->trace.frames,
        .depth = wait->trace.depth,
    };

    /* Once the thread has run, the descriptor may be another's. */
    if (prof_process.host.name_wait != NULL && prof_process.host.name_wait(&call, &named)) {
        if (prof_inspect_has_not_run(thread_index, wait->id)) {
            return stack_of_steps(tracker, &named);
        }
        named = *state;
    }
    return prof_stack_store(tracker->capture, &named, PROF_STATE_BLOCKED, call.frames, call.depth);
}

/* Returns the steps of `state`, and below them what its thread is doing. */
static prof_ref stack_of_thread(prof_tracker *tracker, prof_flight *flight,
                                const prof_request_state *state)
{
    uint64_t hash = prof_state_hash(state);
    prof_wait_id known = flight->state_hash == hash ? flight->wait : (prof_wait_id){0};
    prof_wait wait;

    if (known.thread == state->thread && prof_inspect_has_not_run(flight->thread_index, known)) {
        return flight->state;
    }
    prof_inspect_result result = find_thread(flight, state->thread)
                                     ? prof_inspect_thread(tracker->inspector, flight->thread_index,
                                                           (prof_wait_id){0}, &wait)
                                     : PROF_INSPECT_IDLE;

    flight->state_hash = hash;
    flight->wait = (prof_wait_id){0};
    if (result == PROF_INSPECT_IDLE || wait.thread.work.request != flight->id) {
        return stack_of_steps(tracker, state);
    }
    if (result == PROF_INSPECT_NEW) {
        flight->wait = wait.id;
        return stack_of_wait(tracker, flight->thread_index, state, &wait);
    }
    if (result == PROF_INSPECT_UNNAMED) {
        return prof_stack_store(tracker->capture, state, PROF_STATE_BLOCKED,
                                &(prof_frame){PROF_FRAME_WAIT_OTHER}, 1);
    }
    return flight->cpu_stack != 0
               ? prof_stack_store_under(tracker->capture, state, flight->cpu_stack)
               : prof_stack_store(tracker->capture, state, PROF_STATE_ON_CPU, NULL, 0);
}

prof_ref prof_state_stack(prof_tracker *tracker, prof_flight *flight,
                          const prof_request_state *state)
{
    return state->thread != 0 ? stack_of_thread(tracker, flight, state)
                              : stack_of_steps(tracker, state);
}
