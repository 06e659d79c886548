/* What every target has. Each tests/fuzz/fuzz_NAME.c is one program: see scripts/fuzz. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#define FUZZ_LIBRARY BUILD_DIR "/tests/fixtures/symbols/plain.full"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
