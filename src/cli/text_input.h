/* What the commands that take text share. */
#ifndef QM_CLI_TEXT_INPUT_H
#define QM_CLI_TEXT_INPUT_H

#include <qmill/status.h>

/* Reads all of a file, or of standard input for "-", into new memory. Free `text` even after a
 * failure. */
qm_status cli_read_text(const char *path, char **text, size_t *length);

/* The length of text without its last line break, which llama.cpp also drops from a file. */
size_t cli_without_last_newline(const char *text, size_t length);

#endif
