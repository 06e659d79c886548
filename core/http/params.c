#include "http/params.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/parse.h"
#include "host/host.h"

#define LONGEST_FIELD 4096
#define MOST_FIELDS 64

void prof_params_list(prof_buffer *out, prof_param_set set)
{
    const char *separator = "";

    for (prof_param param = 0; param < PROF_PARAM_END; param++) {
        if (set >> param & 1) {
            prof_buffer_printf(out, "%s%s", separator, prof_param_table[param].name);
            separator = ", ";
        }
    }
}

void prof_param_describe(prof_buffer *out, prof_param param)
{
    const prof_param_info *info = &prof_param_table[param];

    if (info->keyword == NULL) {
        prof_buffer_puts(out, info->accepts);
        return;
    }
    for (size_t i = 0; info->keyword(i) != NULL; i++) {
        prof_buffer_printf(out, "%s%s", i > 0 ? ", " : "", info->keyword(i));
    }
}

static int hex_digit(char c)
{
    static const char digits[] = "0123456789abcdef0123456789ABCDEF";
    const char *found = c != '\0' ? strchr(digits, c) : NULL;
    return found != NULL ? (int)(found - digits) % 16 : -1;
}

/* False for a broken escape or a NUL. */
static bool decode(const char *encoded, size_t length, char *out)
{
    for (size_t i = 0; i < length; i++) {
        int byte = encoded[i] == '+' ? ' ' : encoded[i];
        if (byte == '%') {
            if (length - i < 3 || hex_digit(encoded[i + 1]) < 0 || hex_digit(encoded[i + 2]) < 0) {
                return false;
            }
            byte = hex_digit(encoded[i + 1]) * 16 + hex_digit(encoded[i + 2]);
            i += 2;
        }
        if (byte == '\0') {
            return false;
        }
        *out++ = (char)byte;
    }
    *out = '\0';
    return true;
}

static bool is_word(const char *text, const char *word)
{
    size_t length = word != NULL ? strlen(word) : 0;

    text += strspn(text, " ");
    return length > 0 && strncasecmp(text, word, length) == 0 &&
           text[length + strspn(text + length, " ")] == '\0';
}

static prof_param find_param(const char *name)
{
    prof_param param = 0;

    while (param < PROF_PARAM_END && !is_word(name, prof_param_table[param].name) &&
           !is_word(name, prof_param_table[param].alias)) {
        param++;
    }
    return param;
}

static bool refuse_name(const char *name, prof_param_set accepted, prof_error *error)
{
    prof_buffer names = {0};

    prof_fail(error, PROF_BAD_PARAMETER,
              find_param(name) == PROF_PARAM_END
                  ? "unknown parameter \"%.80s\""
                  : "parameter \"%.80s\" does not apply to this route",
              name);
    prof_params_list(&names, accepted);
    prof_hint(error, "This route accepts %s.",
              accepted != 0 ? prof_buffer_text(&names) : "no parameters");
    prof_buffer_free(&names);
    return false;
}

static bool lacks_only_a_zone(const char *time)
{
    char in_utc[64];
    int64_t unused;

    return snprintf(in_utc, sizeof(in_utc), "%sZ", time) < (int)sizeof(in_utc) &&
           prof_parse_time(in_utc, &unused);
}

static void list_labels(prof_buffer *out)
{
    const prof_config *config = &prof_process.config;

    prof_buffer_printf(out, ". %s has defined %s", prof_directive_name(PROF_DIRECTIVE_LABEL),
                       config->label_count == 0 ? "none" : "");
    for (size_t i = 0; i < config->label_count; i++) {
        prof_buffer_printf(out, "%s%s", i > 0 ? ", " : "", config->labels[i]);
    }
}

static bool refuse_value(prof_param param, const char *name, const char *value, prof_error *error)
{
    prof_buffer accepts = {0};

    if ((param == PROF_PARAM_FROM || param == PROF_PARAM_UNTIL) && lacks_only_a_zone(value)) {
        prof_fail(error, PROF_BAD_PARAMETER, "the time \"%s\" in parameter \"%.80s\" has no zone",
                  value, name);
        return prof_hint(error, "End it as RFC 3339 does: with Z for UTC, or with an offset such "
                                "as +01:00 or -05:00. `date +%%:z` prints yours.");
    }
    prof_fail(error, PROF_BAD_PARAMETER, "bad value \"%.80s\" for parameter \"%.80s\"", value,
              name);
    prof_param_describe(&accepts, param);
    if (param == PROF_PARAM_GROUP || param == PROF_PARAM_LABEL) {
        list_labels(&accepts);
    }
    prof_hint(error, "%s accepts: %s.", prof_param_table[param].name, prof_buffer_text(&accepts));
    prof_buffer_free(&accepts);
    return false;
}

static bool parse_value(prof_params *params, const prof_param_info *info, const char *value)
{
    size_t index = 0;

    while (info->keyword != NULL && !is_word(value, info->keyword(index))) {
        if (info->keyword(index++) == NULL) {
            return false;
        }
    }
    return value[0] != '\0' && info->parse(params, value, index);
}

static bool set(prof_params *params, prof_param param, const char *name, const char *value,
                prof_error *error)
{
    const char *earlier = params->typed[param];
    if (earlier != NULL && param != PROF_PARAM_GROUP && param != PROF_PARAM_LABEL &&
        strcmp(earlier, value) != 0) {
        prof_fail(error, PROF_BAD_PARAMETER,
                  "parameter \"%s\" is given twice: \"%.80s\" and \"%.80s\"",
                  prof_param_table[param].name, earlier, value);
        return prof_hint(error, "Give it once.");
    }
    uint32_t index = prof_map_put(&params->texts, value, strlen(value), NULL);
    if (index == PROF_NO_INDEX) {
        return prof_fail_no_memory(error);
    }
    value = prof_map_key(&params->texts, index);
    if (!parse_value(params, &prof_param_table[param], value)) {
        return refuse_value(param, name, value, error);
    }
    params->typed[param] = value;
    params->given |= (prof_param_set)1 << param;
    return true;
}

static bool parse_field(prof_params *params, const char *field, size_t length,
                        prof_param_set accepted, prof_error *error)
{
    const char *equals = memchr(field, '=', length);
    size_t name_length = equals != NULL ? (size_t)(equals - field) : length;
    size_t value_length = equals != NULL ? length - name_length - 1 : 0;
    int shown = length < 80 ? (int)length : 80;
    char name[LONGEST_FIELD + 2];

    if (length > LONGEST_FIELD) {
        prof_fail(error, PROF_BAD_PARAMETER, "parameter \"%.*s...\" is too long", shown, field);
        return prof_hint(error, "A parameter may have %d bytes.", LONGEST_FIELD);
    }
    char *value = name + name_length + 1;
    bool is_named = decode(field, name_length, name);
    /* People type max=10%, and no escape can be meant. */
    bool is_percent = is_named && value_length > 0 && field[length - 1] == '%' &&
                      find_param(name) == PROF_PARAM_MAX;
    if (!is_named || !decode(field + length - value_length, value_length - is_percent, value)) {
        prof_fail(error, PROF_BAD_PARAMETER, "parameter \"%.*s\" is not URL-encoded text", shown,
                  field);
        return prof_hint(error,
                         "Write %% as %%25, or let curl do it: -G --data-urlencode NAME=VALUE");
    }
    if (is_percent) {
        memcpy(strchr(value, '\0'), "%", sizeof("%"));
    }
    prof_param param = find_param(name);
    if (param == PROF_PARAM_END || (accepted >> param & 1) == 0) {
        return refuse_name(name, accepted, error);
    }
    return set(params, param, name, equals == NULL && param == PROF_PARAM_REVERSE ? "1" : value,
               error);
}

bool prof_params_parse(prof_params *params, const char *encoded, size_t length,
                       prof_param_set accepted, prof_error *error)
{
    prof_error later_error;
    bool is_sound = true;

    /* A body that was sent from a file ends in a line break. */
    while (length > 0 && (encoded[length - 1] == '\n' || encoded[length - 1] == '\r')) {
        length--;
    }
    for (size_t start = 0, fields = 0; start < length; fields++) {
        prof_error *report = is_sound ? error : &later_error;
        const char *end = memchr(encoded + start, '&', length - start);
        size_t field_length = end != NULL ? (size_t)(end - encoded) - start : length - start;

        if (fields == MOST_FIELDS) {
            prof_fail(report, PROF_BAD_PARAMETER, "more than %d parameters", MOST_FIELDS);
            return prof_hint(report, "Give each parameter once.");
        }
        if (field_length > 0 &&
            !parse_field(params, encoded + start, field_length, accepted, report)) {
            is_sound = false;
        }
        start += field_length + 1;
    }
    return is_sound;
}

void prof_params_free(prof_params *params)
{
    prof_map_free(&params->texts);
}
