/* A thread that does a queue's work meets failures that are not its own call's, such as those of
 * other streams. They must not replace its qm_last_error(). */
#ifndef QM_RUNTIME_KEPT_ERROR_H
#define QM_RUNTIME_KEPT_ERROR_H

#include "base/common.h"

#include <string.h>

typedef struct qm_kept_error {
    char text[QM_ERROR_BYTES];
} qm_kept_error;

static inline void qm_error_keep(qm_kept_error *kept) {
    const char *text = qm_last_error();
    memcpy(kept->text, text, strlen(text) + 1);
}

static inline void qm_error_restore(const qm_kept_error *kept) {
    if (strcmp(qm_last_error(), kept->text) != 0) {
        qm_fail(QM_OK, "%s", kept->text);
    }
}

#endif
