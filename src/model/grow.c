#include "model/grow.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_CAPACITY = 64 };

void *qm_grow(void *items, size_t *capacity, size_t count, size_t size) {
    if (items != NULL && count <= *capacity) {
        return items;
    }
    const size_t wanted = qm_max(qm_max(count, LEAST_CAPACITY), 2 * *capacity);
    void *grown = reallocarray(items, wanted, size);
    if (grown != NULL) {
        *capacity = wanted;
    }
    return grown;
}

qm_status qm_text_append(qm_text *text, const char *data, size_t length) {
    char *grown = qm_grow(text->data, &text->capacity, text->length + length, 1);
    if (grown == NULL) {
        return qm_out_of_memory();
    }
    text->data = grown;
    if (length > 0) {
        memcpy(grown + text->length, data, length);
    }
    text->length += length;
    return QM_OK;
}

qm_status qm_tokens_append(qm_tokens *tokens, int32_t token) {
    int32_t *ids = qm_grow(tokens->ids, &tokens->capacity, tokens->count + 1, sizeof *ids);
    if (ids == NULL) {
        return qm_out_of_memory();
    }
    tokens->ids = ids;
    ids[tokens->count++] = token;
    return QM_OK;
}

void qm_tokens_release(qm_tokens *tokens) {
    if (tokens != NULL) {
        free(tokens->ids);
        *tokens = (qm_tokens){0};
    }
}
