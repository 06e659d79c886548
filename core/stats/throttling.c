/* Finds the most throttled CPU limit among this process's cgroup and its ancestors. */
#include "stats/collect.h"

#include <stdlib.h>
#include <string.h>

#include "stats/cgroup.h"

/* A level holds the stats from PROF_STAT_LIMIT_MILLICPUS on. */
enum {
    LIMIT,
    PERIODS,
    THROTTLED_PERIODS,
    THROTTLED_NS
};

/* The quota is "max" in version 2 and -1 in version 1 if there is none. */
static int64_t read_limit(const prof_cgroup *cgroup)
{
    char text[64];
    char *period;

    prof_cgroup_read(cgroup, cgroup->version == 1 ? "cpu.cfs_quota_us" : "cpu.max", text,
                     sizeof(text));
    int64_t quota_us = strtoll(text, &period, 10);
    if (quota_us > 0 && cgroup->version == 1) {
        prof_cgroup_read(cgroup, "cpu.cfs_period_us", text, sizeof(text));
        period = text;
    }
    int64_t period_us = strtoll(period, NULL, 10);
    return quota_us > 0 && period_us > 0 ? quota_us * 1000 / period_us : 0;
}

static int64_t value_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found != NULL ? strtoll(found + strlen(key), NULL, 10) : 0;
}

static void read_level(const prof_cgroup *cgroup, int64_t level[PROF_LIMIT_STATS])
{
    char text[512];

    if (prof_cgroup_read(cgroup, "cpu.stat", text, sizeof(text))) {
        level[LIMIT] = read_limit(cgroup);
        level[PERIODS] = value_after(text, "nr_periods ");
        level[THROTTLED_PERIODS] = value_after(text, "nr_throttled ");
        level[THROTTLED_NS] = cgroup->version == 1 ? value_after(text, "throttled_time ")
                                                   : value_after(text, "throttled_usec ") * 1000;
    }
}

void prof_cpu_limits_read(prof_cpu_limits *limits)
{
    prof_cgroup cgroup;

    *limits = (prof_cpu_limits){0};
    for (bool is_open = prof_cgroup_open("cpu", &cgroup); is_open;
         is_open = prof_cgroup_ascend(&cgroup)) {
        limits->version = cgroup.version;
        if (cgroup.depth < PROF_CGROUP_LEVELS) {
            read_level(&cgroup, limits->levels[cgroup.depth]);
        }
    }
}

/* Of two that were throttled alike, the tighter limit matters. */
static bool matters_more(const int64_t *level, const int64_t *other)
{
    if (level[LIMIT] == 0 || other[LIMIT] == 0) {
        return level[LIMIT] != 0;
    }
    return level[THROTTLED_NS] != other[THROTTLED_NS] ? level[THROTTLED_NS] > other[THROTTLED_NS]
                                                      : level[LIMIT] < other[LIMIT];
}

void prof_throttling_write(const prof_session *session)
{
    static const int64_t unlimited[PROF_LIMIT_STATS];
    const prof_stats_state *state = session->state;
    const prof_cpu_limits *before = &state->limits_at_start;
    const int64_t *chosen = unlimited;
    prof_cpu_limits now;

    if (before->version == 0) {
        return;
    }
    prof_cpu_limits_read(&now);
    for (size_t depth = 0; depth < PROF_CGROUP_LEVELS; depth++) {
        int64_t *level = now.levels[depth];
        for (size_t i = PERIODS; i <= THROTTLED_NS; i++) {
            level[i] =
                level[i] > before->levels[depth][i] ? level[i] - before->levels[depth][i] : 0;
        }
        chosen = matters_more(level, chosen) ? level : chosen;
    }
    if (now.version == before->version) {
        for (size_t i = 0; i < PROF_LIMIT_STATS; i++) {
            prof_stat_set(session, PROF_STAT_LIMIT_MILLICPUS + i, chosen[i]);
        }
        prof_stat_set(session, PROF_STAT_CGROUP_VERSION, now.version);
    }
}
