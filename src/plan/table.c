#include "plan/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

qm_status qm_table_add(qm_table *table, const qm_kernel *entry) {
    if (table->count == table->capacity) {
        const size_t capacity = qm_max(128, 2 * table->capacity);
        qm_kernel *entries = realloc(table->entries, capacity * sizeof *entries);
        if (entries == NULL) {
            return qm_out_of_memory();
        }
        table->entries = entries;
        table->capacity = capacity;
    }
    const size_t at = table->starts[entry->op + 1];
    memmove(&table->entries[at + 1], &table->entries[at], (table->count - at) * sizeof *entry);
    memcpy(&table->entries[at], entry, sizeof *entry);
    table->count++;
    for (size_t kind = entry->op + 1; kind <= QM_OP_KINDS; kind++) {
        table->starts[kind]++;
    }
    return QM_OK;
}

void qm_table_free(qm_table *table) {
    free(table->entries);
}

void qm_kernel_former_name(const char *name, char former[QM_KERNEL_NAME_BYTES]) {
    const char *slash = strrchr(name, '/');
    if (strncmp(name, "hvx/", strlen("hvx/")) == 0 && slash == strchr(name, '/')) {
        snprintf(former, QM_KERNEL_NAME_BYTES, "scalar%s", slash);
        return;
    }
    const int kept = slash != NULL ? (int)(slash - name) : 0;
    const char *ending = name + kept;
    if (strcmp(ending, "/gemv") == 0) {
        ending = "/stream";
    } else if (strcmp(ending, "/gemm") == 0) {
        ending = "/panel";
    }
    snprintf(former, QM_KERNEL_NAME_BYTES, "%.*s%s", kept, name, ending);
}

static bool contains(const char *name, const char *part, size_t length) {
    for (; *name != '\0'; name++) {
        if (strncmp(name, part, length) == 0) {
            return true;
        }
    }
    return false;
}

qm_status qm_table_skip(qm_table *table, const char *parts) {
    for (parts += strspn(parts, ", "); *parts != '\0'; parts += strspn(parts, ", ")) {
        const size_t length = strcspn(parts, ", ");
        bool found = false;
        for (size_t i = 0; i < table->count; i++) {
            qm_kernel *entry = &table->entries[i];
            char former[QM_KERNEL_NAME_BYTES];
            qm_kernel_former_name(entry->name, former);
            if (contains(entry->name, parts, length) || contains(former, parts, length)) {
                entry->unusable =
                    entry->unusable ? entry->unusable : "it is on the list of kernels to skip";
                found = true;
            }
        }
        if (!found) {
            return QM_FAIL(QM_ERR_ARGUMENT, "no kernel to skip has '%.*s' in its name", (int)length,
                           parts);
        }
        parts += length;
    }
    return QM_OK;
}

const qm_kernel *qm_table_packer(const qm_table *table, qm_type type) {
    for (size_t i = table->starts[QM_OP_MATMUL]; i < table->starts[QM_OP_MATMUL + 1]; i++) {
        const qm_kernel *entry = &table->entries[i];
        if (entry->type == type && entry->unusable == NULL && entry->lanes != QM_EVERY_LAYOUT) {
            return entry;
        }
    }
    return NULL;
}
