/* What the commands that take text share. */
#ifndef QM_CLI_TEXT_INPUT_H
#define QM_CLI_TEXT_INPUT_H

#include <qmill/text.h>

/* Reads all of a file, or of standard input for "-", into new memory. Free `text` even after a
 * failure. */
qm_status cli_read_text(const char *path, char **text, size_t *length);

/* The length of text without its last line break, which llama.cpp also drops from a file. */
size_t cli_without_last_newline(const char *text, size_t length);

/* Loads the file's tokenizer, and checks that a model with `rows` logits has one for each token. */
qm_status cli_load_tokenizer(const qm_gguf *file, uint32_t rows, qm_tokenizer **tokenizer);

#endif
