#include "capture/stats.h"

#include <string.h>

#include "store/workers.h"

typedef struct {
    prof_stat_visitor *visit;
    void *context;
} visitor;

prof_counter *prof_stat(prof_capture *capture, uint16_t name, uint16_t index, uint64_t label)
{
    prof_stat_key key = {label, prof_self.pid, name, index};
    prof_record_spec spec = {PROF_RECORD_STAT, &key, sizeof(key), PROF_MAX_VALUES, true};
    return prof_record_counters(prof_table_put(&capture->table, &spec));
}

static bool visit_record(void *context, const prof_record *record)
{
    const visitor *with = context;
    prof_stat_key key;

    memcpy(&key, record->key, sizeof(key));
    return record->key_size == sizeof(key) && with->visit(with->context, &key, record->values);
}

bool prof_stats_each(const prof_capture *capture, prof_stat_visitor *visit, void *context)
{
    return prof_table_each(&capture->table, PROF_RECORD_STAT, visit_record,
                           &(visitor){visit, context});
}
