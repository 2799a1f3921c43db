/* JSON from a Hugging Face folder, by way of Jansson. */
#ifndef QM_MODEL_IMPORT_JSON_H
#define QM_MODEL_IMPORT_JSON_H

#include "model/import/files.h"
#include "model/metadata.h"

#include <jansson.h>

/* Jansson refuses NUL in a key, and Mistral's vocabulary has that token. So in parsed JSON this
 * noncharacter, U+FDD0, stands for it. */
#define QM_JSON_NUL "\xEF\xB7\x90"

/* Jansson takes some 150 bytes for each key and value, so texts are measured before it sees them.
 */
typedef struct qm_json_size {
    size_t bytes;
    size_t items; /* keys and values */
} qm_json_size;

/* Limits: for lists of tokens or of tensors, and for settings. */
static const qm_json_size qm_json_lists = {80 << 20, 5000000};
static const qm_json_size qm_json_settings = {16 << 20, 500000};

/* Adds a text to `total`. Fails if that passes the limit, or if the text nests too deeply. */
qm_status qm_json_measure(qm_string text, const char *name, qm_json_size limit,
                          qm_json_size *total);

/* Parses an object that has been measured. Its numbers become reals, since some overflow any
 * integer. */
qm_status qm_json_parse(qm_string text, const char *name, json_t **object);

/* Both, for a file. A missing one that is QM_OPTIONAL gives NULL, in which Jansson finds no keys.
 */
qm_status qm_json_load(const char *folder, const char *name, qm_presence presence,
                       qm_json_size limit, json_t **object);

/* Whether a value, which may be NULL, is a whole number from 0 to `most`. */
bool qm_json_whole(const json_t *value, uint64_t most, uint64_t *number);

/* A string value, or "" for any other. */
const char *qm_json_text(const json_t *object, const char *key);

/* Whether an object has this value for `key`. */
bool qm_json_says(const json_t *object, const char *key, const char *text);

/* A value, or NULL where it is missing or null. */
json_t *qm_json_given(const json_t *object, const char *key);

#endif
