#include "backend/gpu/drivers/library.h"

#include <string.h>

qm_status qm_compiler_failure(const char *compiler, const char *log) {
    const char *error = log ? strstr(log, "error") : NULL;
    const char *text = error ? error : log;
    if (text == NULL || *text == '\0') {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s fails, and does not say why", compiler);
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED, "%s says: %.*s", compiler, (int)strcspn(text, "\n"), text);
}

qm_status qm_check_work_groups(const char *device, size_t most_threads) {
    enum { NEEDED = 256 };
    if (most_threads < NEEDED) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s runs work-groups of only %zu threads, not %d",
                       device, most_threads, NEEDED);
    }
    return QM_OK;
}

qm_status qm_check_buffer_size(size_t bytes, size_t most_bytes) {
    if (bytes > most_bytes) {
        return QM_FAIL(QM_ERR_MEMORY, "out of device memory: one buffer can have %zu MiB",
                       most_bytes >> 20);
    }
    return QM_OK;
}
