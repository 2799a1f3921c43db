/* What each fuzz_*.c defines, for libFuzzer or for replay.c. */
#ifndef QM_TESTS_FUZZ_H
#define QM_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* Returns 0 whether the input is accepted or refused, and aborts if a promise is broken. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
