/* A cmocka fixture that runs a test inside a new, empty folder. */
#ifndef QM_TESTS_SANDBOX_H
#define QM_TESTS_SANDBOX_H

#include "support/testing.h"

#define sandboxed_test(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, sandbox_leave)

int sandbox_enter(void **state);
int sandbox_leave(void **state);

/* How many files the folder holds. */
size_t sandbox_file_count(void);

void sandbox_write(const char *name, const void *data, size_t bytes);

/* Returns the bytes of a file, which must be fewer than `capacity`. */
size_t sandbox_read(const char *name, void *data, size_t capacity);

#endif
