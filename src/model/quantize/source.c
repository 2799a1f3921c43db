/* A GGUF file as the source of a model to quantize. */
#include "model/quantize/source.h"

#include "base/common.h"
#include "model/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Reads a count from the metadata. If there is one for each layer, returns the first; if there is
 * none, 0. */
static uint32_t read_count(const qm_gguf *file, qm_string architecture, const char *name) {
    char key[160];
    snprintf(key, sizeof key, "%.*s.%s", qm_string_shown(architecture), architecture.data, name);
    const qm_gguf_entry *entry = qm_gguf_find_entry(file, key);
    int64_t count = 0;
    if (entry == NULL || qm_gguf_entry_int(entry, 0, &count) != QM_OK) {
        return 0;
    }
    return (uint32_t)count;
}

static qm_status read_shape(const qm_gguf *file, qm_mix_shape *shape) {
    qm_string architecture = {"", 0};
    QM_TRY(qm_metadata_string(file, "general.architecture", QM_OPTIONAL, &architecture));
    const uint32_t heads = read_count(file, architecture, "attention.head_count");
    const uint32_t kv_heads = read_count(file, architecture, "attention.head_count_kv");
    *shape = (qm_mix_shape){
        .layers = read_count(file, architecture, "block_count"),
        .heads = heads,
        .kv_heads = kv_heads ? kv_heads : heads,
        .experts = read_count(file, architecture, "expert_count"),
        .tied = qm_gguf_find_tensor(file, "output.weight") == NULL,
    };
    return QM_OK;
}

/* Such keys say how the source was written, and would be untrue of the output. */
static bool describes_writing(const char *key) {
    return strncmp(key, "split.", strlen("split.")) == 0 ||
           strncmp(key, "quantize.imatrix.", strlen("quantize.imatrix.")) == 0 ||
           strcmp(key, "general.alignment") == 0;
}

static void release(qm_source *source) {
    qm_gguf_close(source->state);
    free(source->tensors);
}

qm_status qm_source_open_gguf(qm_source *source, const char *path, qm_gguf_writer *writer) {
    qm_gguf *file = NULL;
    QM_TRY(qm_gguf_open(path, &file));
    source->state = file;
    source->release = release;
    QM_TRY(read_shape(file, &source->shape));

    for (size_t i = 0; i < qm_gguf_entry_count(file); i++) {
        const qm_gguf_entry *entry = qm_gguf_entry_at(file, i);
        if (!describes_writing(entry->key)) {
            QM_TRY(qm_gguf_writer_set(writer, entry));
        }
    }

    const size_t count = qm_gguf_tensor_count(file);
    source->tensors = calloc(qm_max(count, 1), sizeof *source->tensors);
    if (source->tensors == NULL) {
        return qm_out_of_memory();
    }
    source->count = count;
    for (size_t i = 0; i < count; i++) {
        source->tensors[i] = qm_source_tensor_of(qm_gguf_tensor_at(file, i));
    }
    return QM_OK;
}
