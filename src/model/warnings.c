#include "model/warnings.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void qm_warn(const qm_warnings *warnings, const char *format, ...) {
    char text[QM_ERROR_BYTES];
    char escaped[QM_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    qm_escape(text, escaped, sizeof escaped);
    if (warnings->log != NULL) {
        warnings->log(escaped, warnings->user);
    }
}
