#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/imports.h"
#include "base/text.h"

static prof_json begin(prof_buffer *out, cJSON *root)
{
    out->failed |= root == NULL;
    return (prof_json){.node = root, .out = out};
}

static prof_json add(prof_json parent, const char *name, cJSON *item)
{
    bool added = name != NULL ? prof_import.cJSON_AddItemToObject(parent.node, name, item)
                              : prof_import.cJSON_AddItemToArray(parent.node, item);
    if (!added) {
        prof_import.cJSON_Delete(item);
        item = NULL;
    }
    return begin(parent.out, item);
}

prof_json prof_json_begin(prof_buffer *out)
{
    return begin(out, prof_import.cJSON_CreateObject());
}

prof_json prof_json_begin_array(prof_buffer *out)
{
    return begin(out, prof_import.cJSON_CreateArray());
}

prof_json prof_json_object(prof_json parent, const char *name)
{
    return add(parent, name, prof_import.cJSON_CreateObject());
}

prof_json prof_json_array(prof_json parent, const char *name)
{
    return add(parent, name, prof_import.cJSON_CreateArray());
}

void prof_json_text(prof_json parent, const char *name, const char *text)
{
    if (text == NULL) {
        add(parent, name, prof_import.cJSON_CreateNull());
        return;
    }
    prof_buffer clean = {0};
    for (;;) {
        /* JSON has its own spelling for the line breaks of a hint. */
        size_t line = strcspn(text, "\n");
        prof_text_clean(&clean, text, line);
        if (text[line] == '\0') {
            break;
        }
        prof_buffer_putc(&clean, '\n');
        text += line + 1;
    }
    add(parent, name,
        clean.failed ? NULL : prof_import.cJSON_CreateString(prof_buffer_text(&clean)));
    prof_buffer_free(&clean);
}

void prof_json_printf(prof_json parent, const char *name, const char *format, ...)
{
    prof_buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    prof_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    parent.out->failed |= text.failed;
    prof_json_text(parent, name, prof_buffer_text(&text));
    prof_buffer_free(&text);
}

void prof_json_integer(prof_json parent, const char *name, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof(digits), "%" PRId64, value);
    add(parent, name, prof_import.cJSON_CreateRaw(digits));
}

void prof_json_bool(prof_json parent, const char *name, bool value)
{
    add(parent, name, prof_import.cJSON_CreateBool(value));
}

void prof_json_decimal(prof_json parent, const char *name, double value, int decimals)
{
    double scale = pow(10, decimals);
    add(parent, name, prof_import.cJSON_CreateNumber(round(value * scale) / scale));
}

void prof_json_seconds(prof_json parent, const char *name, int64_t ns)
{
    prof_json_decimal(parent, name, (double)ns / 1e9, 3);
}

bool prof_json_finish(prof_json document)
{
    char *text = document.out->failed ? NULL : prof_import.cJSON_Print(document.node);

    prof_import.cJSON_Delete(document.node);
    if (text == NULL) {
        document.out->failed = true;
        return false;
    }
    prof_buffer_puts(document.out, text);
    prof_buffer_putc(document.out, '\n');
    prof_import.cJSON_free(text);
    return !document.out->failed;
}
