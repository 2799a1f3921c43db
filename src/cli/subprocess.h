/* Running another program to its end, with no shell and no input. */
#ifndef QM_CLI_SUBPROCESS_H
#define QM_CLI_SUBPROCESS_H

#include <qmill/status.h>

enum { CLI_KEPT_OUTPUT = 1 << 16 };

typedef struct cli_subprocess {
    bool succeeded;
    char output[CLI_KEPT_OUTPUT]; /* the end of what it wrote to stdout, and to stderr */
    char complaints[CLI_KEPT_OUTPUT];
} cli_subprocess;

/* `words` ends with NULL. Fails only if the program could not be started. */
qm_status cli_subprocess_run(const char *const *words, cli_subprocess *result);

#endif
