#include "directory/files.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "host/host.h"
#include "render/saved.h"
#include "store/region.h"

#define MOST_FILES 1000000
#define LONGEST_SPAN_MS (UINT64_C(3600) * 1000)
#define LAST_YEAR 2100

static const char *const kind_names[PROF_FILE_KIND_END] = {
    [PROF_FILE_CAPTURE] = "capture",
    [PROF_FILE_RECENT] = "recent",
    [PROF_FILE_INCIDENT] = "incident",
    [PROF_FILE_INCIDENT_PROFILE] = "incident-profile",
};

typedef struct {
    char text[PATH_MAX + sizeof(prof_file_name)];
} file_path;

static PROF_THREAD_LOCAL _Atomic int64_t *call_began_ns;

void prof_files_time_calls(_Atomic int64_t *since_ns)
{
    call_began_ns = since_ns;
}

bool prof_has_directory(void)
{
    return prof_process.config.directory.path != NULL;
}

bool prof_directory_is_slow(void)
{
    int64_t until = prof_region.header != NULL ? prof_region.header->directory.slow_until_ns : 0;
    int64_t now = prof_now();

    return until > now && until < now + 10 * PROF_SECOND;
}

bool prof_files_call_hangs(int64_t since_ns)
{
    bool hangs = since_ns != 0 && prof_now() - since_ns > PROF_SLOW_DISK_SECONDS * PROF_SECOND;

    if (hangs && prof_region.header != NULL) {
        prof_region.header->directory.slow_until_ns = prof_now() + 2 * PROF_SECOND;
    }
    return hangs;
}

static void begin_call(void)
{
    if (call_began_ns != NULL) {
        *call_began_ns = prof_now();
    }
}

/* Notes that the call on the disk has ended, and returns `result`. */
static bool end_call(bool result)
{
    if (call_began_ns != NULL) {
        *call_began_ns = 0;
    }
    return result;
}

static const char *directory(void)
{
    /* A reload in the same process may take the directive away under a thread. */
    const char *path = prof_process.config.directory.path;
    return path != NULL ? path : "/dev/null";
}

prof_file_name prof_file_name_of(const prof_file *file)
{
    time_t seconds = file->from_unix_ns / PROF_SECOND;
    struct tm parts = {0};
    char date[24] = "";
    char middle[112];
    char end[20] = "";
    prof_file_name name;

    strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &parts));
    if (file->kind == PROF_FILE_RECENT) {
        snprintf(middle, sizeof(middle),
                 "%" PRId64 "ms-%" PRId64 "ms-%" PRIu64 "-%" PRIu64 "-%" PRIu64,
                 file->span_ns / PROF_MILLISECOND, file->cpu_ns / PROF_MILLISECOND, file->series,
                 file->id - file->series, file->last_id - file->series);
    } else {
        snprintf(middle, sizeof(middle), "%" PRIu64, file->id);
    }
    if (file->writer != 0) {
        snprintf(end, sizeof(end), ".%d.tmp", (int)file->writer);
    }
    snprintf(name.text, sizeof(name.text), "%.16s-%s.%03dZ-%s.pb.gz%s", kind_names[file->kind],
             date, (int)(file->from_unix_ns % PROF_SECOND / PROF_MILLISECOND), middle, end);
    return name;
}

/* Parses `name` into `file`. Accepts it only if formatting `file` gives the same name. */
static bool parse_name(const char *name, prof_file_kind kind, prof_file *file)
{
    uint64_t numbers[9] = {0};
    size_t count = 0;

    if (strncmp(name, kind_names[kind], strlen(kind_names[kind])) != 0) {
        return false;
    }
    for (char *at = (char *)name; *at != '\0' && count < PROF_COUNT_OF(numbers);) {
        if (isdigit((unsigned char)*at)) {
            numbers[count++] = strtoull(at, &at, 10);
        } else {
            at++;
        }
    }
    uint64_t date = numbers[0];
    uint64_t time = numbers[1] % 1000000;
    if (date / 10000 < 1970 || date / 10000 > LAST_YEAR) {
        return false;
    }
    struct tm parts = {
        .tm_year = (int)(date / 10000) - 1900,
        .tm_mon = (int)(date / 100 % 100) - 1,
        .tm_mday = (int)(date % 100),
        .tm_hour = (int)(time / 10000),
        .tm_min = (int)(time / 100 % 100),
        .tm_sec = (int)(time % 100),
    };
    *file = (prof_file){
        .kind = kind,
        .writer = (pid_t)(numbers[kind == PROF_FILE_RECENT ? 8 : 4] & INT32_MAX),
        .from_unix_ns =
            timegm(&parts) * PROF_SECOND + (int64_t)(numbers[2] % 1000) * PROF_MILLISECOND,
        .id = numbers[3],
    };
    if (kind == PROF_FILE_RECENT) {
        file->span_ns = (int64_t)(numbers[3] % LONGEST_SPAN_MS) * PROF_MILLISECOND;
        file->cpu_ns = (int64_t)(numbers[4] % UINT32_MAX) * PROF_MILLISECOND;
        file->series = numbers[5];
        file->id = file->series + numbers[6];
        file->last_id = file->series + numbers[7];
    }
    return file->from_unix_ns >= 0 && strcmp(prof_file_name_of(file).text, name) == 0;
}

static file_path path_of(const prof_file *file)
{
    file_path path;

    snprintf(path.text, sizeof(path.text), "%s/%s", directory(), prof_file_name_of(file).text);
    return path;
}

/* Fails with `errno`, and with the fix for it. */
static bool fail_call(const char *call, const char *path, prof_error *error)
{
    int number = errno;

    prof_fail(error, number == ENOENT ? PROF_EVICTED : PROF_WRONG_STATE, "%s(%.380s) failed (%s)",
              call, path, strerror(number));
    if (number == ENOSPC || number == EDQUOT || number == EFBIG) {
        return prof_hint(error, "Free some space, or lower max_size in %s.",
                         prof_directive_name(PROF_DIRECTIVE_DIRECTORY));
    }
    return prof_hint(error,
                     "The workers need a directory that they can write to: install -d -m 700 -o %d "
                     "%.380s",
                     (int)geteuid(), directory());
}

static int by_kind_and_time(const void *left, const void *right)
{
    const prof_file *a = left;
    const prof_file *b = right;

    if (a->kind != b->kind) {
        return a->kind > b->kind ? 1 : -1;
    }
    if (a->from_unix_ns != b->from_unix_ns) {
        return a->from_unix_ns > b->from_unix_ns ? 1 : -1;
    }
    return (a->id > b->id) - (a->id < b->id);
}

static bool is_ours(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

/* Adds the size and the time to `file`, which is `name` in `listing`. False if it is not ours. */
static bool measure(DIR *listing, const char *name, prof_file *file)
{
    struct stat status;

    if (fstatat(dirfd(listing), name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !is_ours(&status)) {
        return false;
    }
    file->bytes = prof_file_space(status.st_size < INT32_MAX ? status.st_size : INT32_MAX);
    if (status.st_mtim.tv_sec > 0 && status.st_mtim.tv_sec < UINT32_MAX) {
        file->written_unix_ns = status.st_mtim.tv_sec * PROF_SECOND + status.st_mtim.tv_nsec;
    }
    return true;
}

bool prof_files_list(prof_buffer *files, prof_error *error)
{
    if (prof_directory_is_slow()) {
        prof_fail(error, PROF_WRONG_STATE, "%.380s is too slow to be read", directory());
        return prof_hint(error, "A read or write there has not returned: see " PROF_URL "/status");
    }
    begin_call();
    DIR *listing = opendir(directory());
    if (listing == NULL) {
        return end_call(errno == ENOENT || fail_call("opendir", directory(), error));
    }
    for (const struct dirent *each;
         PROF_ITEM_COUNT(files, prof_file) < MOST_FILES && (each = readdir(listing)) != NULL;) {
        prof_file file;

        begin_call();
        for (prof_file_kind kind = 0; kind < PROF_FILE_KIND_END; kind++) {
            if (parse_name(each->d_name, kind, &file) && measure(listing, each->d_name, &file)) {
                prof_buffer_append(files, &file, sizeof(file));
            }
        }
    }
    closedir(listing);
    end_call(true);
    prof_buffer_sort(files, sizeof(prof_file), by_kind_and_time);
    return !files->failed || prof_fail_no_memory(error);
}

bool prof_file_find(uint64_t id, prof_file *file, prof_error *error)
{
    prof_buffer files = {0};
    bool is_listed = prof_files_list(&files, error);
    bool is_found = false;

    for (size_t i = 0; is_listed && !is_found && i < PROF_ITEM_COUNT(&files, prof_file); i++) {
        *file = PROF_ITEMS(&files, prof_file)[i];
        is_found = file->id == id && file->writer == 0 &&
                   (file->kind == PROF_FILE_CAPTURE || file->kind == PROF_FILE_INCIDENT_PROFILE);
    }
    prof_buffer_free(&files);
    return is_listed &&
           (is_found || prof_fail(error, PROF_NOT_FOUND, "there is no capture %" PRIu64, id));
}

/* Reads the first `most` bytes of the file at `path`. */
static bool read_bytes(const char *path, size_t most, prof_buffer *bytes, prof_error *error)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    char chunk[16384];
    ssize_t got = 0;

    if (fd < 0) {
        return fail_call("open", path, error);
    }
    bool succeeded =
        (fstat(fd, &status) == 0 && is_ours(&status)) ||
        prof_fail(error, PROF_WRONG_STATE, "%.380s is not the workers' own file", path);
    while (succeeded && bytes->length < most && !bytes->failed &&
           (got = read(fd, chunk, sizeof(chunk))) > 0) {
        prof_buffer_append(bytes, chunk, (size_t)got);
    }
    succeeded = succeeded && (got >= 0 || fail_call("read", path, error));
    close(fd);
    return succeeded && (!bytes->failed || prof_fail_no_memory(error));
}

/* The samples go to `sum`. Without one, only the heading is read. */
static bool read_file(const prof_file *file, prof_profile *profile, prof_profile *sum,
                      prof_error *error)
{
    prof_buffer bytes = {0};
    prof_error why;
    size_t most = sum != NULL ? PROF_SAVED_MOST_BYTES : PROF_SAVED_HEADING_BYTES;

    begin_call();
    bool succeeded = end_call(read_bytes(path_of(file).text, most, &bytes, error));
    if (succeeded &&
        !(sum == NULL      ? prof_saved_read_heading(profile, bytes.data, bytes.length, &why)
          : sum == profile ? prof_saved_read(profile, bytes.data, bytes.length, &why)
                           : prof_saved_read_step(profile, sum, bytes.data, bytes.length, &why))) {
        prof_fail(error, why.cause == PROF_NO_MEMORY ? why.cause : PROF_WRONG_STATE, "%s: %.300s",
                  prof_file_name_of(file).text, why.message);
        succeeded = prof_hint(error, "The file is in %.380s.", directory());
    }
    prof_buffer_free(&bytes);
    return succeeded;
}

bool prof_file_read(const prof_file *file, prof_profile *profile, prof_error *error)
{
    return read_file(file, profile, profile, error);
}

bool prof_file_read_step(const prof_file *file, prof_profile *profile, prof_profile *sum,
                         prof_error *error)
{
    return read_file(file, profile, sum, error);
}

bool prof_file_read_heading(const prof_file *file, prof_profile *profile, prof_error *error)
{
    return read_file(file, profile, NULL, error);
}

static bool write_all(int fd, const prof_buffer *bytes)
{
    for (size_t done = 0; done < bytes->length;) {
        ssize_t wrote = write(fd, bytes->data + done, bytes->length - done);
        if (wrote <= 0) {
            return false;
        }
        done += (size_t)wrote;
    }
    return true;
}

static bool write_file(const prof_file *file, const prof_buffer *bytes, prof_error *error)
{
    prof_file unfinished = *file;

    unfinished.writer = getpid();
    file_path temporary = path_of(&unfinished);
    if (mkdir(directory(), S_IRWXU) != 0 && errno != EEXIST) {
        return fail_call("mkdir", directory(), error);
    }
    int fd = open(temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        return fail_call("open", temporary.text, error);
    }
    bool succeeded = (write_all(fd, bytes) || fail_call("write", temporary.text, error)) &&
                     (fdatasync(fd) == 0 || fail_call("fdatasync", temporary.text, error));
    close(fd);
    if (succeeded && rename(temporary.text, path_of(file).text) != 0) {
        succeeded = fail_call("rename", temporary.text, error);
    }
    if (!succeeded) {
        unlink(temporary.text);
    }
    return succeeded;
}

bool prof_file_write(const prof_file *file, const prof_buffer *bytes, prof_error *error)
{
    begin_call();
    return end_call(write_file(file, bytes, error));
}

bool prof_file_delete(const prof_file *file, prof_error *error)
{
    file_path path = path_of(file);
    struct stat status;

    begin_call();
    return end_call(lstat(path.text, &status) != 0 || !is_ours(&status) || unlink(path.text) == 0 ||
                    errno == ENOENT || fail_call("unlink", path.text, error));
}
