/* What commands say to the user, and their exit codes. Results go to stdout; all else goes to
 * stderr. */
#ifndef QM_CLI_CONSOLE_H
#define QM_CLI_CONSOLE_H

#include <qmill/status.h>

#include <stdio.h>

enum { CLI_EXIT_FAILURE = 1, CLI_EXIT_MISUSE = 2, CLI_EXIT_INTERRUPTED = 130 };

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

/* A qm_log_fn that prints the message as a warning. */
void cli_warn(const char *message, void *user);

#endif
