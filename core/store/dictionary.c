#include "store/dictionary.h"

#include <string.h>

static uint32_t add(prof_record_kind kind, const void *key, size_t key_size)
{
    if (prof_region.header == NULL) {
        return 0;
    }
    prof_record_spec spec = {.kind = kind, .key = key, .key_size = key_size};
    return prof_table_put(&prof_region.header->dictionary, &spec);
}

uint32_t prof_dictionary_add_object(const prof_object_identity *identity, const char *path)
{
    prof_object_key key;
    size_t length = strnlen(path, sizeof(key.path));

    key.identity = *identity;
    memcpy(key.path, path, length);
    return add(PROF_RECORD_OBJECT, &key, offsetof(prof_object_key, path) + length);
}

uint32_t prof_dictionary_add_role(const prof_role_key *role)
{
    size_t length = strnlen(role->name, sizeof(role->name));
    return add(PROF_RECORD_ROLE, role, offsetof(prof_role_key, name) + length);
}

uint32_t prof_dictionary_add_label(const char *name)
{
    return add(PROF_RECORD_LABEL_NAME, name, strlen(name));
}

bool prof_dictionary_has_label(const char *name)
{
    prof_record_spec spec = {.kind = PROF_RECORD_LABEL_NAME, .key = name, .key_size = strlen(name)};

    return prof_region.header != NULL &&
           prof_table_find(&prof_region.header->dictionary, &spec) != 0;
}
