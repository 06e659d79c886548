#include "render/columns.h"

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

#define CUT "..."
#define CUT_WIDTH (sizeof(CUT) - 1)

static const struct {
    uint32_t first;
    uint32_t last;
    size_t width;
} unusual_widths[] = {
    {0x300, 0x36f, 0},   {0x1100, 0x115f, 2}, {0x200b, 0x200f, 0},   {0x2e80, 0xa4cf, 2},
    {0xac00, 0xd7a3, 2}, {0xf900, 0xfaff, 2}, {0xfe00, 0xfe0f, 0},   {0xfe30, 0xfe6f, 2},
    {0xff00, 0xff60, 2}, {0xffe0, 0xffe6, 2}, {0x1f300, 0x1faff, 2}, {0x20000, 0x3fffd, 2},
};

/* Steps over one character and returns its width. */
static size_t step(const char **text)
{
    unsigned char lead = (unsigned char)*(*text)++;
    uint32_t point = lead & (lead >= 0xf0 ? 0x07 : lead >= 0xe0 ? 0x0f : 0x1f);

    if (lead < 0x80) {
        return 1;
    }
    for (; (**text & 0xc0) == 0x80; (*text)++) {
        point = point << 6 | (**text & 0x3f);
    }
    for (size_t i = 0; i < PROF_COUNT_OF(unusual_widths); i++) {
        if (point >= unusual_widths[i].first && point <= unusual_widths[i].last) {
            return unusual_widths[i].width;
        }
    }
    return 1;
}

size_t prof_columns_width(const char *text)
{
    size_t width = 0;

    while (*text != '\0') {
        width += step(&text);
    }
    return width;
}

/* The length in bytes of the longest start of `text` that fits. */
static size_t fitting_length(const char *text, size_t width)
{
    const char *end = text;
    size_t used = 0;

    for (const char *next = text; *next != '\0' && (used += step(&next)) <= width;) {
        end = next;
    }
    return (size_t)(end - text);
}

void prof_columns_fit(prof_buffer *out, const char *text, size_t width)
{
    size_t left = prof_columns_width(text);

    if (left > width) {
        size_t tail_width = (width - CUT_WIDTH) / 2;
        prof_buffer_append(out, text, fitting_length(text, width - CUT_WIDTH - tail_width));
        prof_buffer_puts(out, CUT);
        while (left > tail_width) {
            left -= step(&text);
        }
    }
    prof_buffer_puts(out, text);
}

/* The bracket that closes the one at `open`, or NULL. */
static const char *find_closing(const char *open, const char *brackets)
{
    size_t depth = 0;

    for (const char *at = open; *at != '\0'; at++) {
        depth += *at == brackets[0];
        if (*at == brackets[1] && --depth == 0) {
            return at;
        }
    }
    return NULL;
}

/* Copies `name` with "..." inside each outermost pair of `brackets`, where that is shorter. */
static void empty_brackets(prof_buffer *out, const char *name, const char *brackets)
{
    for (const char *open; (open = strchr(name, brackets[0])) != NULL;) {
        const char *close = find_closing(open, brackets);
        if (close == NULL) {
            break;
        }
        bool is_short = (size_t)(close - open) <= CUT_WIDTH + 1;
        prof_buffer_append(out, name, (size_t)((is_short ? close : open + 1) - name));
        prof_buffer_puts(out, is_short ? "" : CUT);
        name = close;
    }
    prof_buffer_puts(out, name);
}

void prof_columns_fit_function(prof_buffer *out, const char *name, size_t width)
{
    static const char *const brackets[] = {"()", "<>"};
    prof_buffer shorter[PROF_COUNT_OF(brackets)] = {{0}};

    for (size_t i = 0; i < PROF_COUNT_OF(brackets) && prof_columns_width(name) > width; i++) {
        empty_brackets(&shorter[i], name, brackets[i]);
        name = prof_buffer_text(&shorter[i]);
    }
    prof_columns_fit(out, name, width);
    for (size_t i = 0; i < PROF_COUNT_OF(brackets); i++) {
        out->failed |= shorter[i].failed;
        prof_buffer_free(&shorter[i]);
    }
}

/* Returns what follows the last `byte` in [start, end), or `start`. */
static const char *after_last(const char *start, const char *end, char byte)
{
    const char *found = memrchr(start, byte, (size_t)(end - start));

    return found != NULL ? found + 1 : start;
}

void prof_columns_fit_script(prof_buffer *out, const char *name, size_t width)
{
    const char *bracket = strstr(name, " (");
    prof_buffer shorter = {0};

    prof_buffer_puts(&shorter, name);
    for (int cuts = 1;
         bracket != NULL && cuts <= 3 && prof_columns_width(prof_buffer_text(&shorter)) > width;
         cuts++) {
        const char *bare = after_last(name, bracket, '\\');
        const char *start = cuts < 3 ? bare : after_last(bare, bracket, ':');
        const char *place = bracket + 2;

        prof_buffer_truncate(&shorter, 0);
        prof_buffer_printf(&shorter, "%.*s%s", (int)(place - start), start,
                           cuts > 1 ? after_last(place, place + strcspn(place, "("), '/') : place);
    }
    prof_columns_fit(out, prof_buffer_text(&shorter), width);
    out->failed |= shorter.failed;
    prof_buffer_free(&shorter);
}

size_t prof_columns_wrap(prof_buffer *out, const char *prefix, const char *text, size_t width,
                         size_t max_lines)
{
    size_t indent = strlen(prefix);
    size_t lines = 0;

    for (; *text != '\0' && lines < max_lines; lines++) {
        size_t length = fitting_length(text, width - indent);
        bool is_cut = text[length] != '\0' && lines + 1 == max_lines;

        if (is_cut) {
            length = fitting_length(text, width - indent - CUT_WIDTH);
        } else if (text[length] != '\0') {
            const char *space = memrchr(text, ' ', length + 1);
            length = space != NULL && space > text ? (size_t)(space - text) : length;
        }
        prof_buffer_printf(out, "%*s%.*s%s\n", (int)indent, lines == 0 ? prefix : "", (int)length,
                           text, is_cut ? CUT : "");
        text += length + strspn(text + length, " ");
    }
    return lines;
}
