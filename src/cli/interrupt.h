/* Turns Ctrl-C into a flag, so that a command can stop in good order. */
#ifndef QM_CLI_INTERRUPT_H
#define QM_CLI_INTERRUPT_H

#include <stdbool.h>

/* From now on, Ctrl-C sets the flag instead of ending the process, and makes a blocked read fail.
 * A second one ends it, unless this has been called again. */
void cli_catch_interrupts(void);

/* The same for SIGTERM and SIGHUP too, and a closed pipe becomes a failure to write. For a command
 * whose death would leave a large temporary file behind. */
void cli_catch_termination(void);

/* From now on, the process ends if the flag is not taken within a second, as on a slow device. */
void cli_limit_interrupt_wait(void);

/* Whether the flag was set. Clears it. */
bool cli_take_interrupt(void);

#endif
