/* The reader's state, and the steps of opening a file. Their messages leave out the path, which
 * qm_gguf_open() puts in front. */
#ifndef QM_GGUF_READER_H
#define QM_GGUF_READER_H

#include "gguf/container.h"
#include "gguf/name_index.h"

typedef struct qm_gguf_metadata {
    qm_gguf_entry *entries; /* owns the keys, and the arrays of qm_string */
    size_t count;
    qm_name_index index;
} qm_gguf_metadata;

typedef struct qm_gguf_shard {
    char *path;
    qm_string contents;
    uint32_t version;
    size_t alignment;
    size_t first_tensor;
    size_t tensor_count;
} qm_gguf_shard;

struct qm_gguf {
    qm_gguf_shard *shards;
    size_t shard_count;
    qm_gguf_metadata metadata; /* of the first shard */
    qm_gguf_tensor *tensors;   /* owns the names */
    size_t tensor_count;
    qm_name_index tensor_index;
    size_t header_bytes; /* so far, as QM_GGUF_MAX_HEADER_BYTES counts them */
};

/* Reads a mapped shard's header, and appends its tensors to the file's. Each tensor has the type id
 * that is stored, and as its bytes the distance to the next tensor or to the end of the shard. */
qm_status qm_gguf_parse(qm_gguf *file, qm_gguf_shard *shard, qm_gguf_metadata *metadata);

void qm_gguf_metadata_free(qm_gguf_metadata *metadata);

/* Works out from those distances whose type ids the file uses, and gives every tensor its real type
 * and size. On failure, `culprit` is the shard at fault. */
qm_status qm_gguf_resolve_types(qm_gguf *file, const qm_gguf_shard **culprit);

#endif
