/* Writing HTML and SVG pages from templates. Any thread; failure is the buffer's. */
#ifndef PROF_WEB_PAGE_H
#define PROF_WEB_PAGE_H

#include "base/buffer.h"

typedef struct {
    const char *name;
    const char *markup; /* inserted as it is, and not searched for slots */
} prof_page_slot;

/* Appends `page` with each `{{name}}` replaced. The last slot has a NULL name. */
void prof_page_fill(prof_buffer *out, const char *page, const prof_page_slot *slots);

/* Appends clean text (see prof_text_clean) as the content of an element or a quoted attribute. */
void prof_page_escape(prof_buffer *out, const char *text, size_t length);

/* Appends `json` as the content of a script element. */
void prof_page_escape_json(prof_buffer *out, const char *json);

#endif
