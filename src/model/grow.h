/* Arrays and text that grow. */
#ifndef QM_MODEL_GROW_H
#define QM_MODEL_GROW_H

#include <qmill/text.h>

/* Returns `items`, or the array that replaces it, with room for `count` items of `size` bytes.
 * NULL when memory runs out, and then `items` is still the caller's. */
void *qm_grow(void *items, size_t *capacity, size_t count, size_t size);

/* Start from a zeroed struct, and free `data` when done. */
typedef struct qm_text {
    char *data;
    size_t length;
    size_t capacity;
} qm_text;

qm_status qm_text_append(qm_text *text, const char *data, size_t length);

#endif
