/* Reads an architecture's keys, and keeps track of them, so that none is passed over unseen. */
#ifndef QM_MODEL_ARCH_SHARED_KEY_READER_H
#define QM_MODEL_ARCH_SHARED_KEY_READER_H

#include "model/metadata.h"

enum { QM_MOST_READ_KEYS = 96 };

typedef struct qm_key_reader {
    const qm_gguf *file;
    const char *prefix;
    char key[96]; /* the latest key, with the prefix */
    const qm_gguf_entry *read[QM_MOST_READ_KEYS];
    size_t read_count;
} qm_key_reader;

/* Returns the key's entry or NULL, and counts the key as read. */
const qm_gguf_entry *qm_key_find(qm_key_reader *reader, const char *key);

/* `*value` comes in as the default. If that is below `least`, the key is required. */
qm_status qm_key_count(qm_key_reader *reader, const char *key, uint32_t least, uint32_t most,
                       uint32_t *value);

/* The same for a key that has one count for all `layers`, or a list of them. */
qm_status qm_key_layer_count(qm_key_reader *reader, const char *key, uint32_t layer,
                             uint32_t layers, uint32_t least, uint32_t most, uint32_t *value);

qm_status qm_key_real(qm_key_reader *reader, const char *key, qm_presence presence, double least,
                      double *value);

/* Fails if the key has another value. `otherwise` is what its absence means. */
qm_status qm_key_require(qm_key_reader *reader, const char *key, int64_t otherwise, int64_t wanted);

/* Goes through the keys that nobody has read. It fails for one that is known to change results, and
 * sets `unknown_key` to the first that qmill has never heard of, or to NULL. */
qm_status qm_key_check_rest(const qm_key_reader *reader, const char **unknown_key);

#endif
