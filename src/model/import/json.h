/* JSON from a Hugging Face folder, by way of Jansson. */
#ifndef QM_MODEL_IMPORT_JSON_H
#define QM_MODEL_IMPORT_JSON_H

#include "model/import/files.h"
#include "model/metadata.h"

#include <jansson.h>

/* Jansson refuses NUL in a key, but Mistral's vocabulary has such a token. So before parsing, each
 * NUL is replaced by this noncharacter, U+FDD0. */
#define QM_JSON_NUL "\xEF\xB7\x90"

/* Copies text with NUL for each QM_JSON_NUL, and returns its new length. `restored` may be the text
 * itself. */
size_t qm_json_restore_nuls(qm_string text, char *restored);

/* The size of a JSON text. Jansson allocates some 150 bytes for each key and value, so a text is
 * measured against a limit before it is parsed. */
typedef struct qm_json_size {
    size_t bytes;
    size_t items; /* keys and values */
} qm_json_size;

/* The limit for files that list tokens or tensors, and the limit for files of settings. */
static const qm_json_size qm_json_lists = {80 << 20, 5000000};
static const qm_json_size qm_json_settings = {16 << 20, 500000};

/* Adds a text to `total`. Fails if that passes the limit, or if the text nests too deeply. */
qm_status qm_json_measure(qm_string text, const char *name, qm_json_size limit,
                          qm_json_size *total);

/* Parses an object that has been measured. All its numbers become reals, because some files have
 * numbers too large for an integer. */
qm_status qm_json_parse(qm_string text, const char *name, json_t **object);

/* Measures and parses a file. If it is missing and QM_OPTIONAL, the object is NULL, which Jansson
 * treats as having no keys. */
qm_status qm_json_load(const char *folder, const char *name, qm_presence presence,
                       qm_json_size limit, json_t **object);

/* Whether a value, which may be NULL, is a whole number from 0 to `most`. */
bool qm_json_whole(const json_t *value, uint64_t most, uint64_t *number);

/* A string value, or "" for any other. */
const char *qm_json_text(const json_t *object, const char *key);

/* Whether an object has this value for `key`. */
bool qm_json_says(const json_t *object, const char *key, const char *text);

/* Whether it has true for `key`, and whether it has false. A missing key is neither. */
bool qm_json_is_on(const json_t *object, const char *key);
bool qm_json_is_off(const json_t *object, const char *key);

/* A value, or NULL where it is missing or null. */
json_t *qm_json_given(const json_t *object, const char *key);

#endif
