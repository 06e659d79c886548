/* Captures as /start, /status and /profiles describe them. */
#ifndef PROF_HTTP_LISTING_H
#define PROF_HTTP_LISTING_H

#include "base/json.h"
#include "http/exchange.h"
#include "store/region.h"

typedef struct {
    prof_handle handles[PROF_CAPTURE_SLOTS];
    size_t count;
} prof_capture_list;

/* The running and kept captures, newest first. */
void prof_list_captures(prof_capture_list *list);

/* Fills an object. The capture is pinned. */
void prof_describe_capture(prof_json object, const prof_exchange *exchange, prof_capture *capture);

/* Adds an object to the array for each capture, or each running one. */
void prof_describe_captures(prof_json array, const prof_exchange *exchange, bool only_running);

/* Writes the document and answers with it. */
bool prof_respond_json(prof_exchange *exchange, prof_json document);

#endif
