/* Where the warnings of a piece of work go. */
#ifndef QM_MODEL_WARNINGS_H
#define QM_MODEL_WARNINGS_H

#include <qmill/device.h>

typedef struct qm_warnings {
    qm_log_fn log; /* NULL drops them */
    void *user;
} qm_warnings;

/* The text is cleaned as an error's is. */
void qm_warn(const qm_warnings *warnings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
