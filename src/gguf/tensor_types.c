/* Nothing in a file says whose type ids it uses, and forks of ggml give the ids from 42 up
 * different meanings. Tensors lie back to back, though, so a tensor's room, the distance to the
 * next one, tells its size. */
#include "base/common.h"
#include "gguf/reader.h"

enum { FIRST_CONTESTED_ID = 42 };

/* The two ways in which the TurboQuant fork has numbered its types. They can be ORed into a set. */
enum { CURRENT = 1, OLD = 2 };

static bool is_turbo_id(qm_type id) {
    return id >= QM_TYPE_TQ3_1S - 1 && id <= QM_TYPE_TQ4_1S;
}

/* The old ids of TQ3_1S and TQ4_1S were lower by one. */
static qm_type meaning(qm_type id, unsigned numbering) {
    if (numbering == CURRENT) {
        return id;
    }
    return numbering == OLD && id != QM_TYPE_TQ4_1S ? id + 1 : id + QM_GGUF_FOREIGN_TYPE;
}

/* Whether the tensor, as `type`, would take up its room but for padding. */
static bool fills_its_room(const qm_gguf_tensor *tensor, qm_type type, size_t alignment) {
    const size_t block_size = qm_type_block_size(type);
    if (block_size == 0 || tensor->shape[0] % block_size != 0) {
        return false;
    }
    size_t bytes = 0;
    return qm_gguf_tensor_bytes(tensor, type, &bytes) == QM_OK && bytes <= tensor->bytes &&
           tensor->bytes <= qm_round_up(bytes, alignment);
}

typedef struct evidence {
    unsigned numberings;           /* those that fit every tensor so far */
    const qm_gguf_tensor *witness; /* the latest tensor with a TurboQuant id */
} evidence;

static void weigh_shard(const qm_gguf *file, const qm_gguf_shard *shard, evidence *inner,
                        evidence *last) {
    for (size_t i = 0; i < shard->tensor_count; i++) {
        const qm_gguf_tensor *tensor = &file->tensors[shard->first_tensor + i];
        if (!is_turbo_id(tensor->type)) {
            continue;
        }
        evidence *found = i + 1 < shard->tensor_count ? inner : last;
        found->witness = tensor;
        for (unsigned numbering = CURRENT; numbering <= OLD; numbering++) {
            if (!fills_its_room(tensor, meaning(tensor->type, numbering), shard->alignment)) {
                found->numberings &= ~numbering;
            }
        }
    }
}

/* Gives CURRENT, OLD, or 0 for a file that follows neither. A shard's last tensor counts only if
 * the others leave doubt, since its room is also wrong when the file is cut short. */
static qm_status find_numbering(const qm_gguf *file, unsigned *numbering) {
    evidence inner = {.numberings = CURRENT | OLD};
    evidence last = inner;
    for (size_t i = 0; i < file->shard_count; i++) {
        weigh_shard(file, &file->shards[i], &inner, &last);
    }
    *numbering = inner.numberings;
    const qm_gguf_tensor *witness = last.witness != NULL ? last.witness : inner.witness;
    if (*numbering != (CURRENT | OLD) || witness == NULL) {
        return QM_OK;
    }
    *numbering = last.numberings;
    if (*numbering == (CURRENT | OLD)) {
        return QM_FAIL(QM_ERR_DATA,
                       "type id %u is ambiguous: tensor '%s' is too small to tell %s from %s, "
                       "which had that id in older TurboQuant files",
                       (unsigned)witness->type, witness->name, qm_type_name(witness->type),
                       qm_type_name(meaning(witness->type, OLD)));
    }
    if (*numbering == 0) {
        return QM_FAIL(QM_ERR_DATA,
                       "tensor '%s' does not have the size of type id %u: the file is truncated, "
                       "or comes from a fork of ggml with other ids",
                       witness->name, (unsigned)witness->type);
    }
    return QM_OK;
}

static qm_status resolve_size(qm_gguf_tensor *tensor, size_t alignment, bool is_last) {
    size_t bytes = 0;
    if (qm_gguf_tensor_bytes(tensor, tensor->type, &bytes) != QM_OK) {
        return QM_ERR_DATA;
    }
    if (is_last && bytes > tensor->bytes) {
        return QM_FAIL(QM_ERR_DATA, "the file is truncated: tensor '%s' lacks %zu of its %zu bytes",
                       tensor->name, bytes - tensor->bytes, bytes);
    }
    if (!is_last && qm_round_up(bytes, alignment) != tensor->bytes) {
        return QM_FAIL(QM_ERR_DATA,
                       "tensor '%s' takes %zu bytes as %s, but the next begins after %zu",
                       tensor->name, bytes, qm_type_name(tensor->type), tensor->bytes);
    }
    tensor->bytes = bytes;
    return QM_OK;
}

static qm_status resolve_shard(qm_gguf *file, const qm_gguf_shard *shard, unsigned numbering) {
    for (size_t i = 0; i < shard->tensor_count; i++) {
        qm_gguf_tensor *tensor = &file->tensors[shard->first_tensor + i];
        if (is_turbo_id(tensor->type)) {
            tensor->type = meaning(tensor->type, numbering);
        } else if (tensor->type >= FIRST_CONTESTED_ID && qm_type_name(tensor->type) != NULL &&
                   !fills_its_room(tensor, tensor->type, shard->alignment)) {
            tensor->type += QM_GGUF_FOREIGN_TYPE;
        }
        if (qm_type_name(tensor->type) != NULL) {
            QM_TRY(resolve_size(tensor, shard->alignment, i + 1 == shard->tensor_count));
        }
    }
    return QM_OK;
}

qm_status qm_gguf_resolve_types(qm_gguf *file, const qm_gguf_shard **culprit) {
    unsigned numbering = 0;
    *culprit = &file->shards[0];
    QM_TRY(find_numbering(file, &numbering));
    for (size_t i = 0; i < file->shard_count; i++) {
        *culprit = &file->shards[i];
        QM_TRY(resolve_shard(file, *culprit, numbering));
    }
    return QM_OK;
}
