#include "model/arch/shared/key_reader.h"

#include "base/common.h"
#include "model/patterns.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Patterns of the keys that change a model's results wherever they are not zero. */
static const char *const effective_keys[] = {
    "*_scale",
    "*.scale",
    "*_softcapping",
    "attention.max_alibi_bias",
    "attention.clamp_kqv",
    "attention.temperature_length",
    "attention.shared_kv_layers",
    "*_swa",
    "*_mla",
    "*_lora_rank",
    "rope.scaling.alpha",
    "rope.scaling.yarn_ext_factor",
    "expert_count",
    "expert_shared_count",
    "leading_dense_block_count",
    "moe_every_n_layers",
    "interleave_moe_layer_step",
    "full_attention_interval",
    "nextn_predict_layers",
    "embedding_length_per_layer_input",
    "use_parallel_residual",
    "swin_norm",
    "swiglu_clamp_*",
};

/* Those that only repeat what tensors show, or that do nothing to text in the file as it is. */
static const char *const idle_keys[] = {
    "vocab_size",
    "pooling_type",
    "tensor_data_layout",
    "n_deepstack_layers",
    "attention.layer_norm_epsilon",
    "rope.dimension_sections",
    "rope.scale_linear",
    "rope.scaling.finetuned",
    "rope.scaling.type",
    "rope.scaling.factor",
    "rope.scaling.original_context_length",
    "rope.scaling.yarn_*",
    "expert_*_count",
    "expert_*feed_forward_length",
    "expert_weights_norm",
    "expert_gating_func",
    "ssm.*",
    "vision.*",
};

static bool has_been_read(const qm_key_reader *reader, const qm_gguf_entry *entry) {
    for (size_t i = 0; i < reader->read_count; i++) {
        if (reader->read[i] == entry) {
            return true;
        }
    }
    return false;
}

const qm_gguf_entry *qm_key_find(qm_key_reader *reader, const char *key) {
    snprintf(reader->key, sizeof reader->key, "%s.%s", reader->prefix, key);
    const qm_gguf_entry *entry = qm_gguf_find_entry(reader->file, reader->key);
    if (entry != NULL && !has_been_read(reader, entry) && reader->read_count < QM_MOST_READ_KEYS) {
        reader->read[reader->read_count++] = entry;
    }
    return entry;
}

static qm_status take_count(const qm_key_reader *reader, int64_t number, uint32_t least,
                            uint32_t most, uint32_t *value) {
    if (number < least || number > most) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' is %lld; it must be from %u to %u", reader->key,
                       (long long)number, least, most);
    }
    *value = (uint32_t)number;
    return QM_OK;
}

qm_status qm_key_count(qm_key_reader *reader, const char *key, uint32_t least, uint32_t most,
                       uint32_t *value) {
    int64_t number = *value;
    qm_key_find(reader, key);
    QM_TRY(qm_metadata_int(reader->file, reader->key, *value < least ? QM_REQUIRED : QM_OPTIONAL,
                           &number));
    return take_count(reader, number, least, most, value);
}

qm_status qm_key_layer_count(qm_key_reader *reader, const char *key, uint32_t layer,
                             uint32_t layers, uint32_t least, uint32_t most, uint32_t *value) {
    const qm_gguf_entry *entry = qm_key_find(reader, key);
    if (entry == NULL || !entry->is_array) {
        return qm_key_count(reader, key, least, most, value);
    }
    if (entry->count != layers) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' has %zu entries, but the model has %u layers",
                       reader->key, entry->count, layers);
    }
    int64_t number = 0;
    QM_TRY(qm_gguf_entry_int(entry, layer, &number));
    return take_count(reader, number, least, most, value);
}

qm_status qm_key_real(qm_key_reader *reader, const char *key, qm_presence presence, double least,
                      double *value) {
    qm_key_find(reader, key);
    QM_TRY(qm_metadata_float(reader->file, reader->key, presence, value));
    if (!(*value >= least && *value < 1e30)) {
        return QM_FAIL(QM_ERR_DATA, "metadata '%s' is %g; it must be finite and at least %g",
                       reader->key, *value, least);
    }
    return QM_OK;
}

qm_status qm_key_require(qm_key_reader *reader, const char *key, int64_t otherwise,
                         int64_t wanted) {
    int64_t value = otherwise;
    qm_key_find(reader, key);
    QM_TRY(qm_metadata_int(reader->file, reader->key, QM_OPTIONAL, &value));
    if (value != wanted) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "'%s' is %lld, and qmill implements only %lld",
                       reader->key, (long long)value, (long long)wanted);
    }
    return QM_OK;
}

static bool is_all(const qm_gguf_entry *entry, double wanted) {
    for (size_t i = 0; i < entry->count; i++) {
        double value = 0;
        if (qm_gguf_entry_float(entry, i, &value) != QM_OK || value != wanted) {
            return false;
        }
    }
    return true;
}

/* A scale of 1 changes nothing. */
static bool is_neutral(const char *key, const qm_gguf_entry *entry) {
    return is_all(entry, 0) || (fnmatch("*_scale", key, 0) == 0 && is_all(entry, 1));
}

qm_status qm_key_check_rest(const qm_key_reader *reader, const char **unknown_key) {
    const size_t length = strlen(reader->prefix);
    *unknown_key = NULL;
    for (size_t i = 0; i < qm_gguf_entry_count(reader->file); i++) {
        const qm_gguf_entry *entry = qm_gguf_entry_at(reader->file, i);
        if (strncmp(entry->key, reader->prefix, length) != 0 || entry->key[length] != '.' ||
            has_been_read(reader, entry)) {
            continue;
        }
        const char *key = entry->key + length + 1;
        if (!qm_matches_any(key, effective_keys, QM_COUNT(effective_keys))) {
            if (*unknown_key == NULL && !qm_matches_any(key, idle_keys, QM_COUNT(idle_keys))) {
                *unknown_key = entry->key;
            }
        } else if (!is_neutral(key, entry)) {
            return QM_FAIL(QM_ERR_UNSUPPORTED,
                           "the model sets '%.100s', which qmill does not implement", entry->key);
        }
    }
    return QM_OK;
}
