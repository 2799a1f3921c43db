/* Metadata for a GGUF writer. The first failure sticks, so a run of calls needs one check. */
#ifndef QM_MODEL_ENTRIES_H
#define QM_MODEL_ENTRIES_H

#include <qmill/gguf.h>

typedef struct qm_entries {
    qm_gguf_writer *writer;
    const char *prefix; /* NULL, or what goes before each key, with a dot */
    qm_status status;
} qm_entries;

void qm_put_value(qm_entries *entries, const char *key, qm_gguf_type type, const void *value);
void qm_put_u32(qm_entries *entries, const char *key, uint32_t value);
void qm_put_f32(qm_entries *entries, const char *key, double value);
void qm_put_bool(qm_entries *entries, const char *key, bool value);
void qm_put_string(qm_entries *entries, const char *key, qm_string value);
void qm_put_text(qm_entries *entries, const char *key, const char *value);
void qm_put_array(qm_entries *entries, const char *key, qm_gguf_type type, const void *values,
                  size_t count);

#endif
