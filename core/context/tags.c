#include "context/tags.h"

#include <string.h>

#include "context/pending.h"
#include "host/host.h"
#include "unwind/stack.h"

#define SMALLEST_PAGE 4096

void prof_tag_append(prof_tag *tag, const void *bytes, size_t length)
{
    size_t room = sizeof(tag->text) - tag->length;

    if (tag->state != PROF_TAG_WHOLE || length == 0) {
        return;
    }
    memcpy(tag->text + tag->length, bytes, length < room ? length : room);
    tag->length += length < room ? length : room;
    tag->state = length > room ? PROF_TAG_CUT : PROF_TAG_WHOLE;
}

void prof_tag_append_held(prof_tag *tag, const prof_held *held, const void *text, size_t length)
{
    char copy[PROF_MAX_TAG_TEXT + 1];
    size_t wanted = length < sizeof(copy) ? length : sizeof(copy);
    size_t copied = 0;

    /* The page after a string's end may be unreadable. */
    while (copied < wanted) {
        uintptr_t next = (uintptr_t)text + copied;
        size_t size = SMALLEST_PAGE - next % SMALLEST_PAGE;

        size = size < wanted - copied ? size : wanted - copied;
        if (!prof_held_read(held, (const void *)next, copy + copied, size)) {
            prof_tag_set_unread(tag);
            return;
        }
        copied += size;
        if (length == SIZE_MAX && strnlen(copy, copied) < copied) {
            copied = wanted = strnlen(copy, copied);
        }
    }
    prof_tag_append(tag, copy, copied);
}

static int plain_letter(char letter)
{
    return letter == '-' ? '_' : letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool prof_held_is_header(const prof_held *held, const void *text, size_t length, const char *name,
                         size_t name_length)
{
    prof_tag copy = {.state = PROF_TAG_WHOLE};
    size_t same = 0;

    prof_tag_append_held(&copy, held, text, length);
    while (same < copy.length && same < name_length &&
           plain_letter(copy.text[same]) == plain_letter(name[same])) {
        same++;
    }
    return same == copy.length && same == name_length;
}

bool prof_held_read(const prof_held *held, const void *address, void *out, size_t size)
{
    /* The event loop may free it meanwhile, unless that is the caller. */
    bool is_racing = held->holder == PROF_HELD_BY_BLOCKED_LOOP ||
                     (held->holder == PROF_HELD_BY_THREAD && prof_copy_is_harmless());

    return is_racing ? prof_copy_memory((uintptr_t)address, out, size) == size
                     : prof_copy_if_readable((uintptr_t)address, out, size);
}

static void begin(prof_tags *tags)
{
    tags->count = prof_process.config.label_count;
    for (size_t i = 0; i < tags->count; i++) {
        memcpy(tags->items[i].name, prof_process.config.labels[i], sizeof(tags->items[i].name));
        tags->items[i].state = PROF_TAG_WHOLE;
        tags->items[i].length = 0;
    }
}

void prof_tags_peek(prof_holder holder, prof_work *work, prof_tags *tags)
{
    static const prof_held by[] = {
        [PROF_HELD_BY_LOOP] = {.holder = PROF_HELD_BY_LOOP},
        [PROF_HELD_BY_BLOCKED_LOOP] = {.holder = PROF_HELD_BY_BLOCKED_LOOP},
        [PROF_HELD_BY_THREAD] = {.holder = PROF_HELD_BY_THREAD},
    };

    begin(tags);
    work->serial = tags->count > 0 && work->request != NULL
                       ? prof_process.host.peek_tags(&by[holder], work->request, tags)
                       : 0;
    tags->count = work->serial != 0 ? tags->count : 0;
}

void prof_tags_evaluate(const void *request, prof_tags *tags)
{
    begin(tags);
    if (tags->count > 0) {
        prof_process.host.evaluate_tags(request, tags);
    }
}

void prof_tags_claim(uint64_t connection, uint64_t serial)
{
    if (prof_pending_may_exist(connection)) {
        prof_pending_claim(connection, serial);
    }
}

void prof_tags_end(const void *request, uint64_t connection, uint64_t serial)
{
    if (prof_pending_has_request(connection, serial)) {
        prof_tags tags;

        prof_tags_evaluate(request, &tags);
        prof_pending_tag(connection, serial, &tags);
    }
}
