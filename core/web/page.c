#include "web/page.h"

#include <string.h>

/* `at` follows the opening braces. */
static const prof_page_slot *find_slot(const prof_page_slot *slots, const char *at)
{
    for (; slots->name != NULL; slots++) {
        size_t length = strlen(slots->name);
        if (strncmp(at, slots->name, length) == 0 && strncmp(at + length, "}}", 2) == 0) {
            return slots;
        }
    }
    return NULL;
}

void prof_page_fill(prof_buffer *out, const char *page, const prof_page_slot *slots)
{
    for (const char *open; (open = strstr(page, "{{")) != NULL;) {
        const prof_page_slot *slot = find_slot(slots, open + 2);

        prof_buffer_append(out, page, (size_t)(open - page));
        prof_buffer_puts(out, slot != NULL ? slot->markup : "{{");
        page = open + 2 + (slot != NULL ? strlen(slot->name) + 2 : 0);
    }
    prof_buffer_puts(out, page);
}

void prof_page_escape(prof_buffer *out, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("<>&\"'", text[i]) != NULL) {
            prof_buffer_printf(out, "&#%d;", text[i]);
        } else {
            prof_buffer_putc(out, text[i]);
        }
    }
}

/* Only `<` can end a script element, or change how its end is found. */
void prof_page_escape_json(prof_buffer *out, const char *json)
{
    for (const char *bracket; (bracket = strchr(json, '<')) != NULL; json = bracket + 1) {
        prof_buffer_append(out, json, (size_t)(bracket - json));
        prof_buffer_puts(out, "\\u003c");
    }
    prof_buffer_puts(out, json);
}
