#include "web/console.h"

#include <string.h>

#include "web/assets.h"
#include "web/page.h"

bool prof_console_page(prof_buffer *out, const char *nonce)
{
    prof_buffer attribute = {0};

    prof_page_escape(&attribute, nonce, strlen(nonce));
    const prof_page_slot slots[] = {
        {"nonce", prof_buffer_text(&attribute)},
        {"style", prof_console_style},
        {"script", prof_console_script},
        {0},
    };
    prof_page_fill(out, prof_console_markup, slots);
    out->failed |= attribute.failed;
    prof_buffer_free(&attribute);
    return !out->failed;
}
