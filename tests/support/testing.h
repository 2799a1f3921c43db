/* cmocka, and what every unit test needs beside it. */
#ifndef QM_TESTS_TESTING_H
#define QM_TESTS_TESTING_H

#include <qmill/status.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Fails the test, with the library's message, unless the call succeeds. */
#define assert_ok(call) check_status((call), QM_OK, NULL, __FILE__, __LINE__)

/* Fails the test unless the call gives this status and a message that contains `words`. */
#define assert_fails(call, status, words) check_status((call), status, words, __FILE__, __LINE__)

void check_status(qm_status got, qm_status wanted, const char *words, const char *file, int line);

/* The types that qmill can encode, one by one, then NULL. */
const struct qm_format *encodable_format_at(size_t index);

/* Sanitizers are ten to fifty times slower, so a property test takes a sample of its seeds there.
 */
static inline uint64_t seeds_of(uint64_t usual) {
#if defined(QM_SANITIZED)
    return usual / 6;
#else
    return usual;
#endif
}

#endif
