/*
 * Descriptions of objects, in a table that only grows: a writer reserves a row, fills it, and
 * publishes it by setting its range. Two threads may add the same object, which is harmless.
 * A row outlives its object, so each use checks that the same build is still at that address.
 *
 * With _dl_find_object a row is added when a walk first meets the object. Without it,
 * prof_objects_refresh adds a row for everything that is loaded.
 */
#include "unwind/objects.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/loader.h"
#include "unwind/stack.h"

#define MAX_ROWS 512

#ifdef __GLIBC__
#define LIBC_IS_MUSL false
#else
#define LIBC_IS_MUSL true
#endif

/* glibc's struct dl_find_object, which older headers lack. */
typedef struct {
    uint64_t flags;
    void *start;
    void *end;
    const struct link_map *link_map;
    void *frame_index;
    uint64_t reserved[7];
} loader_answer;

typedef struct {
    prof_loaded_object object;
    prof_object_identity identity;
    const uint8_t *build_id; /* only if it shares a page with the program headers */
    uint64_t headers_hash;
} row;

static prof_object_registrar register_object;
static int (*find_in_loader)(void *address, loader_answer *answer);
static prof_image main_image;
static uintptr_t vdso;
static char main_path[PROF_MAX_OBJECT_PATH];

static _Atomic size_t reserved_rows;
static row rows[MAX_ROWS];
static struct {
    _Atomic uintptr_t start;
    _Atomic size_t size; /* 0 until the row is complete */
} ranges[MAX_ROWS];

static size_t headers_size(const prof_image *image)
{
    return image->header_count * sizeof(Elf64_Phdr);
}

static uint64_t hash_headers(const prof_image *image)
{
    return prof_hash_bytes(0, image->headers, headers_size(image));
}

static uintptr_t page_of(const void *pointer)
{
    return (uintptr_t)pointer & -PROF_PAGE_SIZE;
}

static void publish(const row *described)
{
    size_t index = atomic_load(&reserved_rows);

    do {
        if (index == MAX_ROWS) {
            return;
        }
    } while (!atomic_compare_exchange_weak(&reserved_rows, &index, index + 1));
    rows[index] = *described;
    atomic_store(&ranges[index].start, described->object.text);
    atomic_store(&ranges[index].size, described->object.text_size);
}

/* Describes and registers the image, if `address` is 0 or in its code. */
static bool add(const prof_image *image, const char *path, uintptr_t address,
                prof_loaded_object *object)
{
    row new = {.object = {.image = *image, .tables = prof_image_tables(image)}};
    const uint8_t *build_id = prof_image_identify(image, &new.identity);

    new.object.text = image->bias + new.identity.text_start;
    new.object.text_size = new.identity.text_end - new.identity.text_start;
    if (new.object.text_size == 0 || (address != 0 && !prof_object_holds(&new.object, address))) {
        return false;
    }
    if (build_id != NULL && page_of(build_id) == page_of(image->headers) &&
        page_of(build_id + new.identity.build_id_length - 1) == page_of(image->headers)) {
        new.build_id = build_id;
    }
    if (image->headers == main_image.headers) {
        new.identity.is_main = 1;
        path = main_path;
    } else if (page_of(image->headers) == vdso) {
        path = "[vdso]";
    }
    new.object.is_pcre = path != NULL &&strstr(path, "/libpcre") != NULL;
    new.object.is_musl = LIBC_IS_MUSL &&prof_object_holds(&new.object, (uintptr_t)getauxval);
    new.headers_hash = hash_headers(image);
    new.object.build_hash = prof_hash_bytes(0, &new.identity, sizeof(new.identity));

    int saved_errno = errno;
    new.object.id = register_object(&new.identity, path != NULL ? path : "");
    errno = saved_errno;
    publish(&new);
    *object = new.object;
    return true;
}

/* Whether the row's program headers can be read, whoever they belong to now. */
static bool is_mapped(const prof_image *image, uintptr_t address)
{
    loader_answer answer;

    if (find_in_loader != NULL) {
        if (find_in_loader((void *)address, &answer) != 0) {
            return false;
        }
        if ((uintptr_t)answer.start == page_of(image->headers) &&
            (uintptr_t)image->headers % PROF_PAGE_SIZE + headers_size(image) <= PROF_PAGE_SIZE) {
            return true;
        }
    }
    return prof_is_readable((uintptr_t)image->headers, headers_size(image));
}

static bool is_still_loaded(const row *known, uintptr_t address)
{
    const prof_image *image = &known->object.image;
    prof_object_identity identity;

    if (known->identity.is_main || LIBC_IS_MUSL) { /* musl's dlclose does nothing */
        return true;
    }
    if (!is_mapped(image, address)) {
        return false;
    }
    if (known->build_id != NULL) {
        return memcmp(known->build_id, known->identity.build_id, known->identity.build_id_length) ==
               0;
    }
    if (hash_headers(image) != known->headers_hash) {
        return false;
    }
    prof_image_identify(image, &identity);
    return memcmp(&identity, &known->identity, sizeof(identity)) == 0;
}

static bool row_holds(size_t index, uintptr_t address)
{
    size_t size = atomic_load_explicit(&ranges[index].size, memory_order_acquire);

    return address - atomic_load_explicit(&ranges[index].start, memory_order_relaxed) < size;
}

static const row *find_row(uintptr_t address)
{
    size_t count = atomic_load_explicit(&reserved_rows, memory_order_relaxed);

    for (size_t i = 0; i < count; i++) {
        if (row_holds(i, address) && is_still_loaded(&rows[i], address)) {
            return &rows[i];
        }
    }
    return NULL;
}

static bool add_from_loader(uintptr_t address, prof_loaded_object *object)
{
    loader_answer answer;
    prof_image image;

    if (!prof_image_bytes(&main_image, address).failed) {
        return add(&main_image, NULL, address, object);
    }
    if (find_in_loader == NULL || find_in_loader((void *)address, &answer) != 0 ||
        answer.link_map == NULL) {
        return false;
    }
    /* For an object with holes, `start` is only that of one segment. */
    uintptr_t bias = answer.link_map->l_addr;
    return (prof_image_at((uintptr_t)answer.start, bias, &image) ||
            prof_image_at(bias, bias, &image)) &&
           add(&image, answer.link_map->l_name, address, object);
}

bool prof_objects_find(uintptr_t address, prof_loaded_object *object)
{
    const row *known = find_row(address);

    if (known == NULL) {
        return address != 0 && add_from_loader(address, object);
    }
    *object = known->object;
    return true;
}

bool prof_objects_may_hold(uintptr_t address)
{
    size_t count = atomic_load_explicit(&reserved_rows, memory_order_relaxed);
    loader_answer answer;

    if (find_in_loader != NULL) {
        return find_in_loader((void *)address, &answer) == 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (row_holds(i, address)) {
            return true;
        }
    }
    return false;
}

static int add_if_new(struct dl_phdr_info *info, size_t size, void *unused)
{
    prof_image image = prof_image_of(info);
    prof_object_identity identity;
    prof_loaded_object object;

    (void)size;
    (void)unused;
    prof_image_identify(&image, &identity);
    if (find_row(image.bias + identity.text_start) == NULL) {
        add(&image, info->dlpi_name, 0, &object);
    }
    return 0;
}

void prof_objects_refresh(void)
{
    if (find_in_loader == NULL && register_object != NULL) {
        prof_loader_each(add_if_new, NULL);
    }
}

static int take_first(struct dl_phdr_info *info, size_t size, void *image)
{
    (void)size;
    *(prof_image *)image = prof_image_of(info);
    return 1;
}

static void find_main_path(void)
{
    static const char deleted[] = " (deleted)";
    const size_t suffix = sizeof(deleted) - 1;
    ssize_t result = readlink("/proc/self/exe", main_path, sizeof(main_path) - 1);
    size_t length = result > 0 ? (size_t)result : 0;
    const char *started_as = (const char *)getauxval(AT_EXECFN);

    if (length == 0 && started_as != NULL) {
        length = strnlen(started_as, sizeof(main_path) - 1);
        memcpy(main_path, started_as, length);
    } else if (length > suffix && memcmp(main_path + length - suffix, deleted, suffix) == 0) {
        length -= suffix;
    }
    main_path[length] = '\0';
}

void prof_objects_init(prof_object_registrar registrar, bool ask_loader)
{
    for (size_t i = 0; i < reserved_rows; i++) {
        ranges[i].size = 0;
    }
    reserved_rows = 0;
    register_object = registrar;
    *(void **)&find_in_loader = ask_loader ? dlsym(RTLD_DEFAULT, "_dl_find_object") : NULL;
    vdso = getauxval(AT_SYSINFO_EHDR);
    find_main_path();
    prof_loader_each(take_first, &main_image);
    prof_objects_refresh();
}
