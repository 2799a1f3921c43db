/* JSON on standard output that is valid whatever it quotes. It is printed as it is built, so it
 * needs no memory and cannot fail; main() notices a failure to write.
 *
 * Start from a zeroed cli_json. `key` names a value within an object, and is NULL elsewhere. */
#ifndef QM_CLI_JSON_H
#define QM_CLI_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CLI_JSON_MAX_DEPTH = 16 };

typedef struct cli_json {
    size_t depth;
    bool empty; /* nothing is in the innermost container yet */
    char closers[CLI_JSON_MAX_DEPTH];
    bool one_line[CLI_JSON_MAX_DEPTH];
} cli_json;

/* Each opens a container. An array of scalars takes one line. */
void cli_json_object(cli_json *json, const char *key);
void cli_json_array(cli_json *json, const char *key);

/* Closes the innermost object or array. Closing the outermost ends the line. */
void cli_json_end(cli_json *json);

/* Bytes that are not UTF-8 become U+FFFD. cli_json_string() prints null for NULL. */
void cli_json_string(cli_json *json, const char *key, const char *text);
void cli_json_bytes(cli_json *json, const char *key, const char *text, size_t length);

void cli_json_int(cli_json *json, const char *key, int64_t value);
void cli_json_uint(cli_json *json, const char *key, uint64_t value);
void cli_json_bool(cli_json *json, const char *key, bool value);

/* Digits enough to read back the same double. JSON has no NaN or infinity: they print as null. */
void cli_json_real(cli_json *json, const char *key, double value);

#endif
