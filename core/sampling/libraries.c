#include "sampling/libraries.h"

#include <dlfcn.h>

#include "base/loader.h"

typedef struct {
    void *handle;
    const struct link_map *map;
    prof_image image;
} pinned_library;

typedef struct {
    char *text;
    size_t room;
    size_t needed;
} name_list;

const Elf64_Phdr *prof_library_segment(const prof_image *library, uintptr_t address)
{
    for (size_t i = 0; i < library->header_count; i++) {
        const Elf64_Phdr *header = &library->headers[i];
        if (header->p_type == PT_LOAD &&
            address - library->bias - header->p_vaddr < header->p_memsz) {
            return header;
        }
    }
    return NULL;
}

/* 0 if there is no such entry. */
static uint64_t dynamic_value(const prof_image *library, int64_t tag)
{
    const Elf64_Phdr *header = prof_image_header(library, PT_DYNAMIC);
    if (header == NULL) {
        return 0;
    }
    prof_cursor entries = prof_image_bytes(library, library->bias + header->p_vaddr);
    for (uint64_t found; (found = prof_cursor_u64(&entries)) != DT_NULL;) {
        uint64_t value = prof_cursor_u64(&entries);
        if (found == (uint64_t)tag) {
            return value;
        }
    }
    return 0;
}

/* Failed if there is no such table. glibc has added the bias to most of these, and musl to none. */
static prof_cursor dynamic_table(const prof_image *library, int64_t tag)
{
    uint64_t value = dynamic_value(library, tag);

    if (value == 0) {
        return (prof_cursor){.failed = true};
    }
    return prof_image_bytes(library, value < library->bias ? value + library->bias : value);
}

static const Elf64_Sym *symbol_if_named(const prof_image *library, uint64_t index, const char *name)
{
    prof_cursor symbols = dynamic_table(library, DT_SYMTAB);
    prof_cursor names = dynamic_table(library, DT_STRTAB);

    prof_cursor_take(&symbols, index * sizeof(Elf64_Sym));
    const Elf64_Sym *symbol = (const Elf64_Sym *)prof_cursor_take(&symbols, sizeof(Elf64_Sym));
    if (symbol == NULL) {
        return NULL;
    }
    prof_cursor_take(&names, symbol->st_name);
    return strcmp(prof_cursor_string(&names), name) == 0 ? symbol : NULL;
}

static const Elf64_Sym *function_at(const prof_image *library, uint32_t index, const char *name)
{
    const Elf64_Sym *symbol = symbol_if_named(library, index, name);

    return symbol != NULL && symbol->st_shndx != SHN_UNDEF &&
                   (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ||
                    ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
               ? symbol
               : NULL;
}

static const Elf64_Sym *search_gnu_hash(const prof_image *library, prof_cursor table,
                                        const char *name)
{
    uint32_t hash = 5381;
    for (const char *next = name; *next != '\0'; next++) {
        hash = hash * 33 + (unsigned char)*next;
    }
    uint32_t bucket_count = prof_cursor_u32(&table);
    uint32_t first_hashed = prof_cursor_u32(&table);
    uint64_t filter_words = prof_cursor_u32(&table);

    prof_cursor_take(&table, sizeof(uint32_t) + filter_words * sizeof(uint64_t));
    prof_cursor buckets = prof_cursor_split(&table, bucket_count * sizeof(uint32_t));
    prof_cursor_take(&buckets, bucket_count > 0 ? hash % bucket_count * sizeof(uint32_t) : 0);
    uint32_t index = prof_cursor_u32(&buckets);
    if (index == 0 || index < first_hashed) {
        return NULL;
    }
    prof_cursor_take(&table, (index - first_hashed) * sizeof(uint32_t));
    for (uint32_t link = 0; (link & 1) == 0 && !table.failed; index++) {
        link = prof_cursor_u32(&table);
        const Elf64_Sym *symbol =
            (link | 1) == (hash | 1) ? function_at(library, index, name) : NULL;
        if (symbol != NULL) {
            return symbol;
        }
    }
    return NULL;
}

const Elf64_Sym *prof_library_function(const prof_image *library, const char *name)
{
    prof_cursor table = dynamic_table(library, DT_GNU_HASH);
    if (!table.failed) {
        return search_gnu_hash(library, table, name);
    }
    /* The older table is rare, so only its count of symbols is used. */
    table = dynamic_table(library, DT_HASH);
    prof_cursor_u32(&table);
    const Elf64_Sym *symbol = NULL;
    for (uint32_t left = prof_cursor_u32(&table); left > 0 && symbol == NULL; left--) {
        symbol = function_at(library, left - 1, name);
    }
    return symbol;
}

void prof_library_each_slot(const prof_image *library, const char *name,
                            void (*visit)(void *context, uintptr_t slot), void *context)
{
    prof_cursor data = dynamic_table(library, DT_RELA);
    prof_cursor calls = dynamic_table(library, DT_JMPREL);
    prof_cursor tables[] = {
        prof_cursor_split(&data, dynamic_value(library, DT_RELASZ)),
        prof_cursor_split(&calls, dynamic_value(library, DT_PLTRELSZ)),
    };

    /* Those without a symbol come first, and are nearly all. */
    prof_cursor_take(&tables[0], dynamic_value(library, DT_RELACOUNT) * sizeof(Elf64_Rela));
    for (size_t i = 0; i < 2; i++) {
        for (Elf64_Rela entry = {0}; tables[i].left >= sizeof(entry);) {
            prof_cursor_copy(&tables[i], &entry, sizeof(entry));
            uint64_t symbol = ELF64_R_SYM(entry.r_info);
            if (symbol != 0 && (name == NULL || symbol_if_named(library, symbol, name) != NULL)) {
                visit(context, library->bias + entry.r_offset);
            }
        }
    }
}

static int add_name(struct dl_phdr_info *info, size_t size, void *context)
{
    name_list *names = context;
    const char *name = names->needed > 0 ? info->dlpi_name : ""; /* the program is first */
    size_t length = strlen(name) + 1;

    (void)size;
    if (names->needed + length <= names->room) {
        memcpy(names->text + names->needed, name, length);
    }
    names->needed += length;
    return 0;
}

/* The visitor may not allocate, so it first learns how much room it needs. */
static void list_names(prof_buffer *out)
{
    name_list names = {0};

    prof_loader_each(add_name, &names);
    while (names.needed > names.room) {
        prof_buffer_truncate(out, 0);
        names = (name_list){prof_buffer_extend(out, names.needed), names.needed, 0};
        if (names.text == NULL) {
            return;
        }
        prof_loader_each(add_name, &names);
    }
    prof_buffer_truncate(out, names.needed);
}

static int add_image(struct dl_phdr_info *info, size_t size, void *context)
{
    prof_buffer *pinned = context;
    prof_image image = prof_image_of(info);
    const Elf64_Phdr *dynamic = prof_image_header(&image, PT_DYNAMIC);

    (void)size;
    for (size_t i = 0; dynamic != NULL && i < PROF_ITEM_COUNT(pinned, pinned_library); i++) {
        pinned_library *library = &PROF_ITEMS(pinned, pinned_library)[i];
        if ((uintptr_t)library->map->l_ld == image.bias + dynamic->p_vaddr) {
            library->image = image;
        }
    }
    return 0;
}

/* dlopen waits for a load that is under way. It must not be called from dl_iterate_phdr. */
static void pin(prof_buffer *pinned, const char *name)
{
    pinned_library library = {.handle =
                                  dlopen(*name != '\0' ? name : NULL, RTLD_LAZY | RTLD_NOLOAD)};

    if (library.handle == NULL) {
        dlerror();
        return;
    }
    size_t before = pinned->length;
    if (dlinfo(library.handle, RTLD_DI_LINKMAP, &library.map) == 0) {
        prof_buffer_append(pinned, &library, sizeof(library));
    }
    if (pinned->length == before) {
        dlclose(library.handle);
    }
}

bool prof_libraries_each(void (*visit)(void *context, const prof_image *library), void *context)
{
    prof_buffer names = {0};
    prof_buffer pinned = {0};

    list_names(&names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        pin(&pinned, names.data + at);
    }
    prof_loader_each(add_image, &pinned);
    for (size_t i = 0; i < PROF_ITEM_COUNT(&pinned, pinned_library); i++) {
        pinned_library *library = &PROF_ITEMS(&pinned, pinned_library)[i];
        visit(context, &library->image);
        dlclose(library->handle);
    }
    bool succeeded = !names.failed && !pinned.failed;
    prof_buffer_free(&names);
    prof_buffer_free(&pinned);
    return succeeded;
}
