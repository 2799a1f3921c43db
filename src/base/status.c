/* Freestanding, given a vsnprintf(). */
#include "base/common.h"
#include "base/platform.h"
#include "base/text.h"

#include <stdarg.h>

#if !defined(__hexagon__)
static char *qm_thread_error_text(void) {
    static _Thread_local char text[QM_ERROR_BYTES];
    return text;
}
#endif

const char *qm_version(void) {
    return QM_VERSION;
}

const char *qm_last_error(void) {
    return qm_thread_error_text();
}

qm_status qm_fail(qm_status status, const char *format, ...) {
    char text[QM_ERROR_BYTES] = ""; /* the arguments may point into the last error */
    va_list arguments;
    va_start(arguments, format);
    __builtin_vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    qm_escape(text, qm_thread_error_text(), QM_ERROR_BYTES); /* it may quote a file */
    return status;
}
