/* What this host allows, and why not. For the worker that got the request; not signal-safe. */
#ifndef PROF_ENGINES_PERF_SUPPORT_H
#define PROF_ENGINES_PERF_SUPPORT_H

#include "base/error.h"
#include "engines/perf/event.h"

/* A refusal is an errno, or one of these. */
enum {
    PROF_PERF_DEADLY = 200, /* a seccomp filter kills the caller */
    PROF_PERF_NO_LOCKED_MEMORY,
    PROF_PERF_NEVER_COUNTED, /* other users held every hardware counter */
    PROF_PERF_KERNEL_ONLY,   /* it would read zero, since the kernel's events are excluded */
    PROF_PERF_NO_THREAD_LIST,
    PROF_PERF_INCLUDES_IDLE, /* the root cgroup holds the idle task */
};

/* 0 if perf_event_open may be called, or else the refusal. Ask before any call. */
int prof_perf_refusal(void);

/* The same for one kind of event. */
int prof_perf_refusal_of(prof_perf_kind kind);

/* Fills in the cause and the fix, as "not possible", and returns false. */
bool prof_perf_explain(int64_t refusal, prof_error *error);

/* /proc/sys/kernel/perf_event_paranoid, or its default if that cannot be read. */
int prof_perf_paranoia(void);

/*
 * While a machine has no perf event, opening the first waits for an RCU grace period. This has a
 * short-lived thread do that in place of every worker. Ask again soon until it returns true.
 */
bool prof_perf_warm_up(void);

#endif
