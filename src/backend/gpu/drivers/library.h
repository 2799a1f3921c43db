/* Opening a vendor's library at run time.
 *
 * A driver lists its functions as F(member, symbol). The symbols are declared in abi/, which holds
 * as much of each API as we use, so that building needs no SDK. With QM_VENDOR_HEADERS the vendors'
 * own headers take their place, and a test sees that the same machine code comes out. */
#ifndef QM_BACKEND_GPU_DRIVERS_LIBRARY_H
#define QM_BACKEND_GPU_DRIVERS_LIBRARY_H

#include "backend/gpu/driver.h"
#include "base/library.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define QM_LIBRARY_MEMBER(member, symbol) __typeof__(symbol) *member;
#define QM_LIBRARY_SYMBOL(member, symbol) #symbol,

/* Fails with QM_ERR_UNSUPPORTED, and quotes the first error in a compiler's log. */
qm_status qm_compiler_failure(const char *compiler, const char *log);

static inline qm_status qm_no_such_device(const char *api, uint32_t ordinal, size_t count) {
    return count == 0 ? QM_FAIL(QM_ERR_DEVICE, "%s finds no device", api)
                      : QM_FAIL(QM_ERR_DEVICE, "there is no GPU %u: %s has only devices 0 to %zu",
                                ordinal, api, count - 1);
}

/* These fail if a device's limit is too low for our kernels, or for the buffer. */
qm_status qm_check_work_groups(const char *device, size_t most_threads);
qm_status qm_check_buffer_size(size_t bytes, size_t most_bytes);

#endif
