/* Keeps a command from harming files. No output is an input or another output, nothing that the
 * command prints lands in either, and outputs take their names only once it has succeeded. */
#ifndef QM_CLI_FILES_H
#define QM_CLI_FILES_H

#include <qmill/status.h>

typedef enum cli_file_role {
    CLI_NOT_A_FILE,
    CLI_INPUT,
    CLI_MODEL, /* an input with its other shards, or with all the files of its folder */
    CLI_OUTPUT,
    CLI_OUTPUT_OR_STDOUT, /* "-" is standard output */
} cli_file_role;

/* Takes the place of each standard descriptor that is closed, so that no file gets its number.
 * Using it still fails. Call this before anything is opened. */
qm_status cli_files_fill_standard_descriptors(void);

/* Remembers the command line, which must last, for cli_files_spare_from_complaint(). */
void cli_files_note_words(int argc, char **argv);

/* A command line with a mistake in it does not say for sure which words are files. So if standard
 * error leads to a file that any of them names, this sends it to standard output, or closes it. */
void cli_files_spare_from_complaint(void);

/* Notes a file that the command line names. Both strings must last. */
void cli_files_add(cli_file_role role, const char *option, const char *path);

/* Checks the files noted, and opens the outputs for whoever writes to their paths later. If one
 * takes standard output's place, as /dev/stdout does, results go to standard error from now on. */
qm_status cli_files_open(void);

/* Notes a model that was found only after that, and checks the outputs against it. */
qm_status cli_files_add_late_model(const char *option, const char *path);

/* Takes the command's exit code and returns the process's. For 0, it flushes standard output and
 * then gives the outputs their names. Otherwise it discards them. */
int cli_files_close(int code);

#endif
