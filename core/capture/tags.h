/*
 * Stores tags, the values of the operator's labels, in a capture, which must be pinned.
 * Signal-safe.
 *
 * Strangers choose the values, so they have a budget. While half of it is left, all are kept. After
 * that a new value is kept with a chance in proportion to its sample's weight ("sample and hold"),
 * and gets new records in proportion to its share of the capture. The others become
 * PROF_TAG_FOLDED, each label by itself, so that a unique id does not take a costly URL with it.
 */
#ifndef PROF_CAPTURE_TAGS_H
#define PROF_CAPTURE_TAGS_H

#include "capture/records.h"
#include "profiler.h"

/*
 * Returns the record of `key` with as many of `tags` as `weight` earns, adding it if need be, or 0
 * if the table is full. `spec` describes that record, and points to `key`, whose `tags` this sets.
 */
prof_ref prof_tags_put_sample(prof_capture *capture, const prof_record_spec *spec,
                              prof_sample_key *key, const prof_tags *tags, int64_t weight);

/* Stores `tags` outside the budget, for records that are few. Returns their record, or 0. */
prof_ref prof_tags_put(prof_capture *capture, const prof_tags *tags);

/* Copies the record `ref`, which may be 0, into `tags`. False if it is garbage. */
bool prof_tags_get(prof_ref ref, prof_record *scratch, prof_tags *tags);

#endif
