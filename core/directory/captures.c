#include "directory/captures.h"

#include <inttypes.h>

#include "capture/captures.h"
#include "host/host.h"

static bool find(uint64_t id, prof_file *file, prof_error *error)
{
    if (prof_file_find(id, file, error)) {
        return true;
    }
    if (error->cause != PROF_NOT_FOUND) {
        return false;
    }
    if (prof_capture_once_existed(id)) {
        prof_fail(error, PROF_EVICTED, "capture %" PRIu64 " was evicted or deleted", id);
    }
    return prof_hint(error, "keep and max_size in %s say what is saved: see " PROF_URL "/profiles",
                     prof_directive_name(PROF_DIRECTIVE_DIRECTORY));
}

bool prof_saved_capture_read(uint64_t id, bool is_whole, prof_profile *profile, prof_error *error)
{
    prof_file file;

    return find(id, &file, error) &&
           (is_whole ? prof_file_read : prof_file_read_heading)(&file, profile, error);
}

bool prof_saved_capture_delete(uint64_t id, bool must_exist, prof_error *error)
{
    prof_file file;

    return find(id, &file, error)
               ? prof_file_delete(&file, error)
               : !must_exist && (error->cause == PROF_NOT_FOUND || error->cause == PROF_EVICTED);
}

static int by_id(const void *left, const void *right)
{
    const prof_file *a = left;
    const prof_file *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

bool prof_saved_each(prof_saved_search search, prof_error *error)
{
    size_t counts[PROF_FILE_KIND_END] = {0};
    prof_buffer files = {0};
    bool succeeded = prof_files_list(&files, error);
    bool goes_on = true;
    bool has_read_all = true;

    prof_buffer_sort(&files, sizeof(prof_file), by_id);
    for (size_t i = PROF_ITEM_COUNT(&files, prof_file); succeeded && goes_on && i-- > 0;) {
        const prof_file *file = &PROF_ITEMS(&files, prof_file)[i];
        prof_profile heading;
        prof_error why;

        if ((search.kinds >> file->kind & 1) == 0 || file->writer != 0 ||
            file->from_unix_ns > search.until_unix_ns || counts[file->kind]++ >= search.most) {
            continue;
        }
        prof_profile_init(&heading);
        if (prof_file_read_heading(file, &heading, &why)) {
            goes_on = search.visit(search.context, &heading);
        } else if (why.cause != PROF_EVICTED) {
            *error = why;
            succeeded = why.cause != PROF_NO_MEMORY;
            has_read_all = false;
        }
        prof_profile_free(&heading);
    }
    prof_buffer_free(&files);
    return succeeded && (has_read_all || !goes_on);
}
