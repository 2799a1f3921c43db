/* What commands say to the user, and Ctrl-C. Results go to stdout; all else goes to stderr. */
#ifndef QM_CLI_CONSOLE_H
#define QM_CLI_CONSOLE_H

#include <qmill/status.h>

#include <stdio.h>

/* Writes text from a file or a user, with control characters and broken UTF-8 as escapes. */
void cli_print_escaped(FILE *file, const char *text, size_t length);

/* One escaped line on stderr, after "qmill: ". */
void cli_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Discards what goes to stderr from now on, for when that carries an output's bytes. */
qm_status cli_mute_stderr(void);

/* If stderr is muted, prints the last cli_error() there after all. */
void cli_show_muted_error(void);

/* Fails if anything that was printed to stdout could not be written. */
qm_status cli_flush_results(void);

/* The exit code for a status. For a failure, prints qm_last_error(). */
int cli_exit_code(qm_status status);

/* Draws a bar on stderr if that is a terminal. Clear it before printing anything else. */
void cli_progress(const char *label, double fraction);
void cli_progress_timed(const char *label, double fraction, double start); /* with the time left */
void cli_progress_clear(void);

/* From now on, Ctrl-C sets a flag instead of ending the process, and makes a blocked read fail.
 * A second one ends it, unless this has been called again. */
void cli_catch_interrupts(void);

/* From now on, the process ends if the flag is not taken within a second, as on a slow device. */
void cli_limit_interrupt_wait(void);

/* The same for SIGTERM and SIGHUP too, and a closed pipe becomes a failure to write. For a command
 * whose death would leave a large temporary file behind. */
void cli_catch_termination(void);

/* Whether Ctrl-C came since the last call. */
bool cli_take_interrupt(void);

/* A qm_log_fn. */
void cli_warn(const char *message, void *user);

#endif
