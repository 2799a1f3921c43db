/* What the commands that take text share. */
#ifndef QM_CLI_TEXT_INPUT_H
#define QM_CLI_TEXT_INPUT_H

#include <qmill/status.h>

/* Reads all of a file, or of standard input for "-", into new memory. Free `text` even after a
 * failure. */
qm_status cli_read_text(const char *path, char **text, size_t *length);

/* The same for a prompt or a corpus: refuses UTF-16, and applies cli_tidy_prose(). In a text with
 * no LF, each CR ends a line. In any other, a lone CR may be meant, as in a log with progress bars,
 * so it is kept, with a warning. */
qm_status cli_read_prose(const char *path, char **text, size_t *length);

/* Whether a pipe or a file on standard input has bytes ready, and `path`, which may be NULL, is not
 * that input. Reads nothing. */
bool cli_input_waits(const char *path);

/* Drops a byte-order mark, the CR of each CRLF, and the last line break, which llama.cpp also drops
 * from a file. Returns the new length. */
size_t cli_tidy_prose(char *text, size_t length);

#endif
