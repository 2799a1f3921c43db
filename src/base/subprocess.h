/* Running another program to its end, with no shell and no input. */
#ifndef QM_BASE_SUBPROCESS_H
#define QM_BASE_SUBPROCESS_H

#include <qmill/status.h>

enum { QM_KEPT_OUTPUT = 1 << 16 };

typedef struct qm_subprocess {
    bool succeeded;
    char output[QM_KEPT_OUTPUT]; /* the end of what it wrote to stdout, and to stderr */
    char complaints[QM_KEPT_OUTPUT];
} qm_subprocess;

/* `words` ends with NULL. Fails only if the program could not be started. */
qm_status qm_subprocess_run(const char *const *words, qm_subprocess *result);

#endif
