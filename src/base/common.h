/* Small helpers for every layer. Freestanding, and header-only so that libqmill-model can use them
 * without linking to anything private. */
#ifndef QM_BASE_COMMON_H
#define QM_BASE_COMMON_H

#include <qmill/status.h>

#define QM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns a failed status to the caller. */
#define QM_TRY(call)                                                                               \
    do {                                                                                           \
        const qm_status tried_ = (call);                                                           \
        if (tried_ != QM_OK) {                                                                     \
            return tried_;                                                                         \
        }                                                                                          \
    } while (0)

/* qm_fail(), in a form from which compilers and analysers can see that the result is `status`. */
#define QM_FAIL(status, ...) (qm_fail((status), __VA_ARGS__), (qm_status)(status))

enum { QM_CACHE_LINE = 64, QM_ERROR_BYTES = 512 };

static inline size_t qm_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t qm_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t qm_clamp(size_t value, size_t least, size_t most) {
    return qm_max(least, qm_min(value, most));
}

static inline size_t qm_div_up(size_t value, size_t step) {
    return value / step + (value % step != 0);
}

static inline size_t qm_round_up(size_t value, size_t step) {
    return qm_div_up(value, step) * step;
}

static inline size_t qm_round_down(size_t value, size_t step) {
    return value / step * step;
}

static inline qm_status qm_out_of_memory(void) {
    return QM_FAIL(QM_ERR_MEMORY, "out of memory");
}

/* Copies a caller's struct, which starts with its size, into ours. Fields that the caller's version
 * lacks become zero, as do all of them when `given` is NULL. */
static inline qm_status qm_read_sized(void *ours, size_t our_size, const void *given,
                                      const char *name) {
    __builtin_memset(ours, 0, our_size);
    if (given == NULL) {
        return QM_OK;
    }
    const size_t size = *(const size_t *)given;
    if (size < sizeof(size_t)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "set %s.size to sizeof(%s)", name, name);
    }
    for (size_t i = our_size; i < size; i++) {
        if (((const uint8_t *)given)[i] != 0) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "%s uses a field from a newer qmill", name);
        }
    }
    __builtin_memcpy(ours, given, qm_min(size, our_size));
    return QM_OK;
}

/* The other way: fills in as much of a caller's struct as its size says, and keeps that size. */
static inline qm_status qm_write_sized(void *given, const void *ours, size_t our_size,
                                       const char *name) {
    if (given == NULL || *(size_t *)given < sizeof(size_t)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "set %s.size to sizeof(%s)", name, name);
    }
    const size_t size = *(size_t *)given;
    __builtin_memset(given, 0, size);
    __builtin_memcpy(given, ours, qm_min(size, our_size));
    *(size_t *)given = size;
    return QM_OK;
}

static inline qm_status qm_check_pointer(const void *pointer, const char *name) {
    return pointer ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "%s is null", name);
}

#endif
