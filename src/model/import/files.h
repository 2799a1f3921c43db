/* The files of a Hugging Face folder, as bytes or as JSON. */
#ifndef QM_MODEL_IMPORT_FILES_H
#define QM_MODEL_IMPORT_FILES_H

#include "base/mapped_file.h"
#include "model/metadata.h"

#include <jansson.h>

/* Jansson refuses NUL in a key, and Mistral's vocabulary has that token. So in parsed JSON this
 * noncharacter, U+FDD0, stands for it. */
#define QM_JSON_NUL "\xEF\xB7\x90"

bool qm_file_exists(const char *folder, const char *name);

/* qm_map_file(), with the path in its messages. */
qm_status qm_file_map(const char *folder, const char *name, qm_string *contents);

qm_string qm_without_bom(qm_string text);

/* Parses a JSON object. All its numbers become reals, since some overflow any integer. */
qm_status qm_json_parse(qm_string text, const char *name, json_t **object);

/* A missing file that is QM_OPTIONAL gives NULL, in which Jansson finds no keys. */
qm_status qm_json_load(const char *folder, const char *name, qm_presence presence, json_t **object);

/* Whether a value, which may be NULL, is a whole number from 0 to `most`. */
bool qm_json_whole(const json_t *value, uint64_t most, uint64_t *number);

/* A string value, or "" for any other. */
const char *qm_json_text(const json_t *object, const char *key);

/* Whether an object has this value for `key`. */
bool qm_json_says(const json_t *object, const char *key, const char *text);

/* A value, or NULL where it is missing or null. */
json_t *qm_json_given(const json_t *object, const char *key);

#endif
