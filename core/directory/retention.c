#include "directory/retention.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "base/memory.h"
#include "capture/segments.h"
#include "directory/recent.h"
#include "host/host.h"
#include "render/saved.h"

#define LONGEST_WRITE (10 * PROF_MINUTE)
#define LONGEST_GAP PROF_SECOND
#define MOST_MERGES 12

/* The limits on samples bound the time that any hour takes to render. */
static const struct tier {
    int64_t age_ns;
    int64_t step_ns;
    size_t most_samples;
} tiers[] = {
    {720 * PROF_MINUTE, 10 * PROF_MINUTE, 15000},
    {PROF_RECENT_WINDOW + PROF_MINUTE, PROF_MINUTE, 2500},
};

/* The files of one sort, oldest first. */
typedef struct {
    prof_buffer files; /* of prof_file */
    size_t deleted;
    int64_t bytes;
} share;

typedef struct {
    share shares[PROF_FILE_KIND_END];
    int64_t now_unix_ns;
    int64_t bytes;
    int64_t count;
    bool reports_cut_writes;
    bool succeeded;
    prof_error *error;
} survey;

/* A writer in another pid namespace looks dead. Its rename then fails, and it says so. */
static bool is_abandoned(const prof_file *file, int64_t age_ns)
{
    return age_ns > LONGEST_WRITE || (kill(file->writer, 0) != 0 && errno == ESRCH);
}

static void survey_file(survey *found, const prof_file *file, bool is_covered)
{
    int64_t ended = file->written_unix_ns;

    if (file->writer != 0) {
        if (!found->reports_cut_writes || !is_abandoned(file, found->now_unix_ns - ended)) {
            found->bytes += file->bytes;
            return;
        }
        prof_fail(found->error, PROF_WRONG_STATE, "the write of %s was cut short",
                  prof_file_name_of(file).text);
        prof_file_delete(file, found->error);
        found->succeeded = false;
        return;
    }
    ended = file->kind == PROF_FILE_RECENT ? file->from_unix_ns + file->span_ns : ended;
    if ((is_covered || ended < found->now_unix_ns - prof_process.config.directory.keep_ns) &&
        (found->succeeded &= prof_file_delete(file, found->error))) {
        return;
    }
    share *sort = &found->shares[file->kind];
    prof_buffer_append(&sort->files, file, sizeof(*file));
    sort->bytes += file->bytes;
    found->bytes += file->bytes;
    found->count++;
}

/* Deletes the oldest file of the kind that takes the most space, so no kind crowds out another. */
static bool evict(survey *found)
{
    share *largest = found->shares;

    for (prof_file_kind kind = 0; kind < PROF_FILE_KIND_END; kind++) {
        largest = found->shares[kind].bytes > largest->bytes ? &found->shares[kind] : largest;
    }
    if (largest->deleted == PROF_ITEM_COUNT(&largest->files, prof_file)) {
        return prof_fail(found->error, PROF_WRONG_STATE, "unfinished files fill max_size");
    }
    const prof_file *oldest = &PROF_ITEMS(&largest->files, prof_file)[largest->deleted++];
    largest->bytes -= oldest->bytes;
    found->bytes -= oldest->bytes;
    found->count--;
    return prof_file_delete(oldest, found->error);
}

/* Deletes files until `room` more bytes fit. With no room asked for, it also clears cut writes. */
static bool prune(int64_t now_unix_ns, int64_t room, prof_error *error)
{
    survey found = {.now_unix_ns = now_unix_ns, .reports_cut_writes = room == 0, .error = error};
    prof_buffer files = {0};
    prof_buffer covered = {0};
    bool fits = found.succeeded = prof_files_list(&files, error);

    prof_steps_set_covered_aside(&files, &covered);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&covered, prof_file); i++) {
        survey_file(&found, &PROF_ITEMS(&covered, prof_file)[i], true);
    }
    for (size_t i = 0; i < PROF_ITEM_COUNT(&files, prof_file); i++) {
        survey_file(&found, &PROF_ITEMS(&files, prof_file)[i], false);
    }
    while (fits && found.bytes + room > prof_process.config.directory.max_bytes) {
        fits = evict(&found);
    }
    if (fits && prof_region.header != NULL) {
        prof_region.header->directory.files = found.count + (room > 0);
        prof_region.header->directory.bytes = found.bytes + room;
    }
    for (prof_file_kind kind = 0; kind < PROF_FILE_KIND_END; kind++) {
        prof_buffer_free(&found.shares[kind].files);
    }
    prof_buffer_free(&files);
    prof_buffer_free(&covered);
    return fits && (found.succeeded || room > 0);
}

bool prof_directory_save(const prof_file *file, prof_profile *profile, size_t most_samples,
                         int64_t now_unix_ns, prof_error *error)
{
    prof_buffer bytes = {0};
    bool succeeded = prof_saved_write(profile, most_samples, &bytes) || prof_fail_no_memory(error);
    int64_t room = prof_file_space((int64_t)bytes.length);

    if (succeeded && room > prof_process.config.directory.max_bytes / 2) {
        prof_fail(error, PROF_WRONG_STATE, "its %zu bytes are over half of max_size", bytes.length);
        succeeded = prof_hint(error, "Raise max_size in %s.",
                              prof_directive_name(PROF_DIRECTIVE_DIRECTORY));
    }
    succeeded =
        succeeded && prune(now_unix_ns, room, error) && prof_file_write(file, &bytes, error);
    prof_buffer_free(&bytes);
    return succeeded;
}

/* Returns the end of the step of `tier` that `file` lies in. */
static int64_t step_end(const prof_file *file, const struct tier *tier)
{
    return ((file->from_unix_ns + file->span_ns / 2) / tier->step_ns + 1) * tier->step_ns;
}

static const struct tier *tier_of(const prof_file *file, int64_t now_unix_ns)
{
    for (const struct tier *tier = tiers; tier < tiers + PROF_COUNT_OF(tiers); tier++) {
        if (step_end(file, tier) < now_unix_ns - tier->age_ns) {
            return tier;
        }
    }
    return NULL;
}

/* A gap keeps two steps apart, so that every step was recorded from its start to its end. */
static bool follows(const prof_file *file, const prof_file *before, const struct tier *tier)
{
    return file->series == before->series && step_end(file, tier) == step_end(before, tier) &&
           llabs(file->from_unix_ns - before->from_unix_ns - before->span_ns) <= LONGEST_GAP;
}

/*
 * Merges the steps from `*next` on that make one of `tier`, and moves `*next` past them. A step
 * that cannot be read stays as it is. The merged file covers its parts, so the next pruning deletes
 * them.
 */
static bool merge(const prof_file **next, const prof_file *end, const struct tier *tier,
                  int64_t now_unix_ns, prof_error *error)
{
    const prof_file *first = *next;
    prof_file merged = *first;
    prof_profile profile;
    bool succeeded = true;
    bool is_read = true;
    size_t parts = 0;

    prof_profile_init(&profile);
    merged.cpu_ns = 0;
    do {
        const prof_file *part = (*next)++;

        succeeded = prof_step_load_saved(&profile, part, &is_read, error);
        if (is_read) {
            merged.last_id = part->last_id;
            merged.span_ns = part->from_unix_ns + part->span_ns - first->from_unix_ns;
            merged.cpu_ns += part->cpu_ns;
            parts++;
        }
    } while (succeeded && is_read && *next < end && follows(*next, *next - 1, tier));

    if (succeeded && parts > 1 && merged.span_ns > 0) {
        profile.span_ns = merged.span_ns;
        for (size_t i = 0; i < prof_profile_sample_count(&profile); i++) {
            prof_profile_sample(&profile, i)->labels.thread = 0;
        }
        succeeded = prof_directory_save(&merged, &profile, tier->most_samples, now_unix_ns, error);
    }
    prof_profile_free(&profile);
    return succeeded;
}

static bool coarsen(int64_t now_unix_ns, bool *has_merged, prof_error *error)
{
    prof_buffer steps = {0};
    bool succeeded = prof_steps_list_saved(&steps, error);
    size_t count = PROF_ITEM_COUNT(&steps, prof_file);
    const prof_file *all = PROF_ITEMS(&steps, prof_file);

    for (size_t i = 0, merges = 0; succeeded && i + 1 < count && merges < MOST_MERGES;) {
        const prof_file *next = &all[i];
        const struct tier *tier = tier_of(next, now_unix_ns);

        if (tier != NULL && follows(next + 1, next, tier)) {
            succeeded = merge(&next, all + count, tier, now_unix_ns, error);
            merges += next - &all[i] > 2;
            *has_merged = true;
        } else {
            next++;
        }
        i = (size_t)(next - all);
    }
    prof_buffer_free(&steps);
    return succeeded;
}

bool prof_directory_tidy(int64_t now_unix_ns, prof_error *error)
{
    bool has_merged = false;

    return prune(now_unix_ns, 0, error) && coarsen(now_unix_ns, &has_merged, error) &&
           (!has_merged || prune(now_unix_ns, 0, error));
}
