/*
 * The functions that the core calls in cJSON, zlib, liblzma and elfutils: prof_import.crc32(...).
 *
 * They are not linked. Both servers put each module, and all that it links, into one global scope
 * of symbols, and some modules embed other versions of these libraries under the same names.
 */
#ifndef PROF_BASE_IMPORTS_H
#define PROF_BASE_IMPORTS_H

#include <cjson/cJSON.h>
#include <elfutils/libdw.h>
#include <lzma.h>
#include <zlib.h>

#if CJSON_VERSION_MAJOR * 10000 + CJSON_VERSION_MINOR * 100 + CJSON_VERSION_PATCH < 10713
#error "The profiler needs cJSON 1.7.13 or later."
#endif

/* clang-format off */
#define PROF_IMPORTS(X)                                                                            \
    X(cJSON_AddItemToArray) X(cJSON_AddItemToObject) X(cJSON_CreateArray) X(cJSON_CreateBool)      \
    X(cJSON_CreateNull) X(cJSON_CreateNumber) X(cJSON_CreateObject) X(cJSON_CreateRaw)             \
    X(cJSON_CreateString) X(cJSON_Delete) X(cJSON_Print) X(cJSON_free)                             \
    X(crc32) X(deflate) X(deflateEnd) X(deflateInit2_) X(inflate) X(inflateEnd) X(inflateInit_)    \
    X(inflateInit2_) X(lzma_stream_buffer_decode)                                                  \
    X(elf_begin) X(elf_end) X(elf_getscn) X(elf_memory) X(elf_version) X(gelf_getphdr)             \
    X(gelf_getshdr) X(dwarf_attr) X(dwarf_begin_elf) X(dwarf_child) X(dwarf_end) X(dwarf_filesrc)  \
    X(dwarf_formudata) X(dwarf_getsrc_die) X(dwarf_getsrcfiles) X(dwarf_getsrclines)               \
    X(dwarf_lineno) X(dwarf_linesrc) X(dwarf_new_oom_handler) X(dwarf_nextcu) X(dwarf_offdie)      \
    X(dwarf_ranges) X(dwarf_siblingof) X(dwarf_tag)
/* clang-format on */

#define PROF_IMPORT_FIELD(name) __typeof__(name) *(name);

/* Filled when the module is loaded. */
extern struct prof_imports {
    char failure[256]; /* empty, or why the functions are missing */
    PROF_IMPORTS(PROF_IMPORT_FIELD)
} prof_import;

#endif
