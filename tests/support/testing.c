#include "support/testing.h"

#include "format/format.h"

#include <string.h>

void check_status(qm_status got, qm_status wanted, const char *words, const char *file, int line) {
    if (got != wanted || (words != NULL && strstr(qm_last_error(), words) == NULL)) {
        print_error("wanted status %d (%s), got %d (%s)\n", wanted, words ? words : "", got,
                    got == QM_OK ? "" : qm_last_error());
        _fail(file, line);
    }
}

const qm_format *encodable_format_at(size_t index) {
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        if (qm_type_supported(qm_format_at(i)->type) && index-- == 0) {
            return qm_format_at(i);
        }
    }
    return NULL;
}
