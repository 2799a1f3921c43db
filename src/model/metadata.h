/* Scalar metadata by key. With QM_OPTIONAL, a missing key leaves the value as it was. */
#ifndef QM_MODEL_METADATA_H
#define QM_MODEL_METADATA_H

#include <qmill/gguf.h>

typedef enum qm_presence { QM_OPTIONAL, QM_REQUIRED } qm_presence;

qm_status qm_metadata_int(const qm_gguf *file, const char *key, qm_presence presence,
                          int64_t *value);
qm_status qm_metadata_float(const qm_gguf *file, const char *key, qm_presence presence,
                            double *value);
qm_status qm_metadata_string(const qm_gguf *file, const char *key, qm_presence presence,
                             qm_string *value);

bool qm_strings_equal(qm_string a, qm_string b);
bool qm_string_is(qm_string string, const char *text);

/* For "%.*s": the length of a string from a file, cut to what a message has room for. */
int qm_string_shown(qm_string string);

#endif
