/* What the commands add to Jansson to write JSON. A null json_t means that memory ran out. It
 * spreads through json_pack() and the functions here, so only the printing needs a check. Every
 * function takes over the reference to the value that it is given. */
#ifndef QM_CLI_JSON_OUTPUT_H
#define QM_CLI_JSON_OUTPUT_H

#include <qmill/status.h>

#include <jansson.h>

/* For text from outside: bytes that are not UTF-8 become U+FFFD. cli_json_text(NULL) is null. */
json_t *cli_json_text(const char *text);
json_t *cli_json_bytes(const char *text, size_t length);

/* For a size or a count. Jansson's integers end at INT64_MAX, so a larger one becomes a real. */
json_t *cli_json_count(uint64_t count);

/* JSON has no NaN or infinity, so they become null. */
json_t *cli_json_real(double value);

/* A failure frees the container, and sets it to NULL. */
void cli_json_append(json_t **array, json_t *value);
void cli_json_set(json_t **object, const char *key, json_t *value);

/* Prints a whole document on standard output, indented. */
qm_status cli_json_print(json_t *document);

/* Prints `before`, then the value on one line. For a document too large to be held whole. */
qm_status cli_json_print_part(const char *before, json_t *value);

#endif
