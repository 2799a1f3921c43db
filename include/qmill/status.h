/* Status codes and error text. No qmill function exits, aborts on input or prints. */
#ifndef QMILL_STATUS_H
#define QMILL_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define QM_VERSION "0.1.0"

#define QM_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define QM_BEGIN_DECLS extern "C" {
#define QM_END_DECLS }
#else
#define QM_BEGIN_DECLS
#define QM_END_DECLS
#endif

QM_BEGIN_DECLS

typedef enum qm_status {
    QM_OK = 0,
    QM_ERR_ARGUMENT = 1,    /* the call itself is wrong: a shape, a range, a null pointer */
    QM_ERR_MEMORY = 2,      /* out of host or device memory */
    QM_ERR_IO = 3,          /* a file could not be opened, read or written */
    QM_ERR_DATA = 4,        /* a file's contents are corrupt or do not fit together */
    QM_ERR_UNSUPPORTED = 5, /* valid, but not something that qmill does */
    QM_ERR_LIMIT = 6,       /* a context is full, or a budget or an output buffer is too small */
    QM_ERR_CANCELLED = 7,
    QM_ERR_DEVICE = 8, /* the device is missing, lost or not usable from here */
} qm_status;

/* The version of the library in use, which may be newer than QM_VERSION. */
QM_API const char *qm_version(void);

/* Why the calling thread's latest failed call failed. Valid until its next failure. The text may
 * quote names from a file, so escape it before it reaches a terminal. */
QM_API const char *qm_last_error(void);

/* Sets the text of qm_last_error() and returns `status`: how a task or a callback reports a
 * failure. qm_last_error() may be among the arguments. */
QM_API qm_status qm_fail(qm_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

QM_END_DECLS

#endif
