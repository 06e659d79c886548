#include "stats/throttling.h"

#include <stdlib.h>
#include <string.h>

#include "stats/cgroup.h"
#include "stats/names.h"

#define MOST_LEVELS 16

/* The process's cgroup and its ancestors, each as a stat. */
typedef struct {
    unsigned version; /* 0 if no cgroup could be read */
    int64_t levels[MOST_LEVELS][PROF_MAX_VALUES];
} lineage;

static lineage at_start[PROF_SESSIONS];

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

static void read_level(const prof_cgroup *cgroup, int64_t level[PROF_MAX_VALUES])
{
    char text[512];

    if (prof_cgroup_read(cgroup, "cpu.stat", text, sizeof(text))) {
        level[PROF_THROTTLING_LIMIT] = read_limit(cgroup);
        level[PROF_THROTTLING_PERIODS] = value_after(text, "nr_periods ");
        level[PROF_THROTTLING_THROTTLED_PERIODS] = value_after(text, "nr_throttled ");
        level[PROF_THROTTLING_NS] = cgroup->version == 1
                                        ? value_after(text, "throttled_time ")
                                        : value_after(text, "throttled_usec ") * 1000;
    }
}

static void read_lineage(lineage *read)
{
    prof_cgroup cgroup;

    *read = (lineage){0};
    for (bool is_open = prof_cgroup_open("cpu", &cgroup); is_open;
         is_open = prof_cgroup_ascend(&cgroup)) {
        read->version = cgroup.version;
        if (cgroup.depth < MOST_LEVELS) {
            read_level(&cgroup, read->levels[cgroup.depth]);
        }
    }
}

void prof_throttling_start(const prof_session *session)
{
    read_lineage(&at_start[session->index]);
}

/* Of two that were throttled alike, the tighter limit matters. */
static bool matters_more(const int64_t *level, const int64_t *other)
{
    if (level[PROF_THROTTLING_LIMIT] == 0 || other[PROF_THROTTLING_LIMIT] == 0) {
        return level[PROF_THROTTLING_LIMIT] != 0;
    }
    return level[PROF_THROTTLING_NS] != other[PROF_THROTTLING_NS]
               ? level[PROF_THROTTLING_NS] > other[PROF_THROTTLING_NS]
               : level[PROF_THROTTLING_LIMIT] < other[PROF_THROTTLING_LIMIT];
}

void prof_throttling_report(const prof_session *session)
{
    static const int64_t unlimited[PROF_MAX_VALUES];
    const lineage *before = &at_start[session->index];
    const int64_t *chosen = unlimited;
    lineage now;

    read_lineage(&now);
    for (size_t depth = 0; depth < MOST_LEVELS; depth++) {
        int64_t *level = now.levels[depth];
        for (size_t i = PROF_THROTTLING_PERIODS; i <= PROF_THROTTLING_NS; i++) {
            level[i] =
                level[i] > before->levels[depth][i] ? level[i] - before->levels[depth][i] : 0;
        }
        chosen = matters_more(level, chosen) ? level : chosen;
    }
    if (now.version != 0 && now.version == before->version) {
        prof_stat_set(session->capture, PROF_STAT_THROTTLING, now.version, chosen);
    }
}
