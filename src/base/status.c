/* Freestanding, given a vsnprintf(). */
#include "base/common.h"
#include "base/text.h"

#include <stdarg.h>

static _Thread_local char last_error[QM_ERROR_BYTES];

const char *qm_version(void) {
    return QM_VERSION;
}

const char *qm_last_error(void) {
    return last_error;
}

qm_status qm_fail(qm_status status, const char *format, ...) {
    char text[QM_ERROR_BYTES] = ""; /* the arguments may point into last_error */
    va_list arguments;
    va_start(arguments, format);
    __builtin_vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    qm_escape(text, last_error, sizeof last_error); /* it may quote a file */
    return status;
}
