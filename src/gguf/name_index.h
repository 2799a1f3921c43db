/* Lookup by name. Sorted rather than hashed, so that no choice of names makes it slow. */
#ifndef QM_GGUF_NAME_INDEX_H
#define QM_GGUF_NAME_INDEX_H

#include <qmill/status.h>

typedef struct qm_name_index {
    const void **items;
    size_t count;
} qm_name_index;

/* Indexes an array of structs whose first member is their name, a `const char *`. A name that comes
 * twice is QM_ERR_DATA, with a message that calls it a `noun`. Free the index in either case. */
qm_status qm_name_index_build(qm_name_index *index, const void *items, size_t count,
                              size_t item_bytes, const char *noun);

/* The struct with this name, or NULL. */
const void *qm_name_index_find(const qm_name_index *index, const char *name);

void qm_name_index_free(qm_name_index *index);

#endif
