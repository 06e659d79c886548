/* The body of a request for symbols, through both protocols. An @ stands for a library's base. */
#include <inttypes.h>
#include <string.h>

#include "fuzz.h"
#include "http/addresses.h"
#include "support/loop.h"

static void ask(const char *path, const prof_buffer *body)
{
    prof_exchange *exchange = loop_begin("POST", path, "", body->data, body->length);
    const prof_response *response = prof_exchange_response(exchange);

    while (!loop_step(exchange)) {
    }
    assert(response->status == 200 || response->status == 400);
    assert(strlen(response->body) == response->body_length);
    prof_exchange_end(exchange);
}

/* Here the byte after the input is a red zone, where a request's body has a NUL. */
static void parse_in_place(const uint8_t *data, size_t size)
{
    prof_map addresses = {0};
    prof_error error = {0};

    prof_addresses_parse((const char *)data, size, &addresses, &error);
    assert(addresses.count <= size / 2 + 1);
    prof_map_free(&addresses);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint64_t address;
    prof_buffer body = {0};

    if (address == 0) {
        loop_start((size_t)1 << 20);
        loop_make_capture(PROF_EVENT_CPU, FUZZ_LIBRARY);
        address = loop_address_in(FUZZ_LIBRARY);
    }
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '@') {
            prof_buffer_printf(&body, "0x%" PRIx64, address >> 16);
        } else {
            prof_buffer_putc(&body, (char)data[i]);
        }
    }
    parse_in_place(data, size);
    ask(size % 2 == 0 ? "/pprof/symbol" : "/debug/pprof/symbol", &body);
    prof_buffer_free(&body);
    return 0;
}
