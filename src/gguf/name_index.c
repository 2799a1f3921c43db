#include "gguf/name_index.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

static const char *name_of(const void *item) {
    return *(const char *const *)item;
}

static int compare(const void *left, const void *right) {
    return strcmp(name_of(*(const void *const *)left), name_of(*(const void *const *)right));
}

qm_status qm_name_index_build(qm_name_index *index, const void *items, size_t count,
                              size_t item_bytes, const char *noun) {
    index->items = calloc(qm_max(count, 1), sizeof *index->items);
    if (index->items == NULL) {
        return qm_out_of_memory();
    }
    index->count = count;
    for (size_t i = 0; i < count; i++) {
        index->items[i] = (const uint8_t *)items + i * item_bytes;
    }
    qsort(index->items, count, sizeof *index->items, compare);
    for (size_t i = 1; i < count; i++) {
        if (compare(&index->items[i - 1], &index->items[i]) == 0) {
            return QM_FAIL(QM_ERR_DATA, "%s '%s' appears twice", noun, name_of(index->items[i]));
        }
    }
    return QM_OK;
}

const void *qm_name_index_find(const qm_name_index *index, const char *name) {
    if (name == NULL) {
        return NULL;
    }
    const void *wanted = &name;
    const void **found = bsearch(&wanted, index->items, index->count, sizeof wanted, compare);
    return found != NULL ? *found : NULL;
}

void qm_name_index_free(qm_name_index *index) {
    free(index->items);
    *index = (qm_name_index){0};
}
