#include "model/import/weights.h"

#include "base/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 96, SHAPE_BYTES = 96 };

typedef enum extent { NONE, WIDTH, FFN, QUERIES, KEYS, HEAD, VOCAB, EXPERTS } extent;

typedef struct weight {
    const char *name;    /* in the GGUF */
    const char *stored;  /* in the checkpoint */
    extent shape[2];     /* the row length first */
    uint32_t needs;      /* QM_HAS_... */
    bool rotated;        /* RoPE acts on its results */
    const char *mixtral; /* that family's name for it */
} weight;

static const weight layer_weights[] = {
    {"attn_norm.weight", "input_layernorm.weight", .shape = {WIDTH}},
    {"attn_q.weight", "self_attn.q_proj.weight", .shape = {WIDTH, QUERIES}, .rotated = true},
    {"attn_q.bias", "self_attn.q_proj.bias", {QUERIES}, QM_HAS_QKV_BIASES, .rotated = true},
    {"attn_q_norm.weight", "self_attn.q_norm.weight", {HEAD}, .needs = QM_HAS_QK_NORMS},
    {"attn_k.weight", "self_attn.k_proj.weight", .shape = {WIDTH, KEYS}, .rotated = true},
    {"attn_k.bias", "self_attn.k_proj.bias", {KEYS}, QM_HAS_QKV_BIASES, .rotated = true},
    {"attn_k_norm.weight", "self_attn.k_norm.weight", {HEAD}, .needs = QM_HAS_QK_NORMS},
    {"attn_v.weight", "self_attn.v_proj.weight", .shape = {WIDTH, KEYS}},
    {"attn_v.bias", "self_attn.v_proj.bias", {KEYS}, .needs = QM_HAS_QKV_BIASES},
    {"attn_output.weight", "self_attn.o_proj.weight", .shape = {QUERIES, WIDTH}},
    {"attn_output.bias", "self_attn.o_proj.bias", {WIDTH}, .needs = QM_HAS_OUTPUT_BIAS},
    {"ffn_norm.weight", "post_attention_layernorm.weight", .shape = {WIDTH}},
    {"ffn_gate.weight", "mlp.gate_proj.weight", {WIDTH, FFN}, .needs = QM_HAS_DENSE_FFN},
    {"ffn_gate.bias", "mlp.gate_proj.bias", {FFN}, .needs = QM_HAS_FFN_BIASES},
    {"ffn_up.weight", "mlp.up_proj.weight", {WIDTH, FFN}, .needs = QM_HAS_DENSE_FFN},
    {"ffn_up.bias", "mlp.up_proj.bias", {FFN}, .needs = QM_HAS_FFN_BIASES},
    {"ffn_down.weight", "mlp.down_proj.weight", {FFN, WIDTH}, .needs = QM_HAS_DENSE_FFN},
    {"ffn_down.bias", "mlp.down_proj.bias", {WIDTH}, .needs = QM_HAS_FFN_BIASES},
    {"ffn_gate_inp.weight",
     "mlp.gate.weight",
     {WIDTH, EXPERTS},
     QM_HAS_EXPERTS,
     .mixtral = "block_sparse_moe.gate.weight"},
};

/* Stored one expert at a time, and stacked in the GGUF. */
static const weight expert_weights[] = {
    {"ffn_gate_exps.weight", "gate_proj.weight", {WIDTH, FFN}, .mixtral = "w1.weight"},
    {"ffn_up_exps.weight", "up_proj.weight", {WIDTH, FFN}, .mixtral = "w3.weight"},
    {"ffn_down_exps.weight", "down_proj.weight", {FFN, WIDTH}, .mixtral = "w2.weight"},
};

static const weight embeddings = {"token_embd.weight", "model.embed_tokens.weight",
                                  .shape = {WIDTH, VOCAB}};
static const weight output_norm = {"output_norm.weight", "model.norm.weight", .shape = {WIDTH}};
static const weight output = {"output.weight", "lm_head.weight", .shape = {WIDTH, VOCAB}};

enum { WEIGHTS_OUTSIDE_LAYERS = 4 }; /* those three and rope_freqs */

typedef struct importer {
    qm_source *source;
    const qm_import_config *config;
    qm_checkpoint *checkpoint;
    bool mixtral_names;
} importer;

static uint64_t extent_size(const qm_import_config *config, extent which) {
    const uint64_t sizes[] = {
        [NONE] = 1,
        [WIDTH] = config->width,
        [FFN] = config->ffn_width,
        [QUERIES] = (uint64_t)config->heads * config->head_size,
        [KEYS] = (uint64_t)config->kv_heads * config->head_size,
        [HEAD] = config->head_size,
        [VOCAB] = config->vocab_size,
        [EXPERTS] = config->experts,
    };
    return sizes[which];
}

/* In PyTorch's order, as the checkpoint's owner knows it. */
static const char *shape_text(const qm_gguf_tensor *tensor, char text[SHAPE_BYTES]) {
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = tensor->dims; i-- > 0;) {
        length += (size_t)snprintf(text + length, SHAPE_BYTES - length, "%" PRIu64 "%s",
                                   tensor->shape[i], i > 0 ? ", " : "");
    }
    return text;
}

static qm_status take(importer *im, const char *name, const weight *kind, qm_gguf_tensor *tensor) {
    qm_checkpoint_tensor *found = qm_checkpoint_find(im->checkpoint, name);
    if (found == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the checkpoint has no tensor '%s'", name);
    }
    const qm_gguf_tensor wanted = {
        .dims = kind->shape[1] == NONE ? 1 : 2,
        .shape = {extent_size(im->config, kind->shape[0]), extent_size(im->config, kind->shape[1]),
                  1, 1},
    };
    if (memcmp(found->tensor.shape, wanted.shape, sizeof wanted.shape) != 0 ||
        found->tensor.dims != wanted.dims) {
        char has[SHAPE_BYTES];
        char needs[SHAPE_BYTES];
        return QM_FAIL(QM_ERR_DATA, "tensor '%s' has shape [%s], but config.json calls for [%s]",
                       name, shape_text(&found->tensor, has), shape_text(&wanted, needs));
    }
    found->used = true;
    *tensor = found->tensor;
    return QM_OK;
}

/* Appends a tensor to the source, with its own copy of the name. */
static qm_status append(importer *im, const char *name, qm_source_tensor tensor) {
    tensor.header.name = strdup(name);
    tensor.stored_as_f32 = true;
    im->source->tensors[im->source->count++] = tensor;
    return tensor.header.name ? QM_OK : qm_out_of_memory();
}

static qm_status add_weight(importer *im, const weight *kind, const char *name,
                            const char *stored) {
    qm_source_tensor tensor = {.mapped = true};
    QM_TRY(take(im, stored, kind, &tensor.header));
    if (kind->rotated && (im->config->parts & QM_HAS_ADJACENT_ROPE)) {
        tensor.interleave = im->config->head_size;
    }
    return append(im, name, tensor);
}

static const char *stored_name(const importer *im, const weight *kind) {
    return im->mixtral_names && kind->mixtral ? kind->mixtral : kind->stored;
}

static qm_status gather_experts(importer *im, const weight *kind, uint32_t layer,
                                qm_source_tensor *stack) {
    for (uint32_t expert = 0; expert < im->config->experts; expert++) {
        char stored[NAME_BYTES];
        snprintf(stored, sizeof stored, "model.layers.%u.%s.experts.%u.%s", layer,
                 im->mixtral_names ? "block_sparse_moe" : "mlp", expert, stored_name(im, kind));
        const qm_type type_so_far = stack->header.type;
        QM_TRY(take(im, stored, kind, &stack->header));
        if (expert > 0 && stack->header.type != type_so_far) {
            return QM_FAIL(QM_ERR_DATA, "tensor '%s' differs in type from the other experts",
                           stored);
        }
        stack->slices[expert] = stack->header.data;
    }
    stack->header.dims = 3;
    stack->header.shape[2] = im->config->experts;
    return QM_OK;
}

static qm_status add_experts(importer *im, const weight *kind, uint32_t layer, const char *name) {
    qm_source_tensor stack = {.mapped = true,
                              .slices = calloc(im->config->experts, sizeof(void *))};
    const qm_status status =
        stack.slices ? gather_experts(im, kind, layer, &stack) : qm_out_of_memory();
    if (status != QM_OK) {
        free((void *)stack.slices);
        return status;
    }
    return append(im, name, stack);
}

static qm_status add_layer(importer *im, uint32_t layer) {
    char name[NAME_BYTES];
    char stored[NAME_BYTES];
    for (size_t i = 0; i < QM_COUNT(layer_weights); i++) {
        const weight *kind = &layer_weights[i];
        if ((im->config->parts & kind->needs) == kind->needs) {
            snprintf(name, sizeof name, "blk.%u.%s", layer, kind->name);
            snprintf(stored, sizeof stored, "model.layers.%u.%s", layer, stored_name(im, kind));
            QM_TRY(add_weight(im, kind, name, stored));
        }
    }
    for (size_t i = 0; i < QM_COUNT(expert_weights) && im->config->experts > 0; i++) {
        snprintf(name, sizeof name, "blk.%u.%s", layer, expert_weights[i].name);
        QM_TRY(add_experts(im, &expert_weights[i], layer, name));
    }
    return QM_OK;
}

static qm_status add_rope_factors(importer *im) {
    const size_t pairs = im->config->head_size / 2;
    float *factors = calloc(pairs, sizeof *factors);
    if (factors == NULL) {
        return qm_out_of_memory();
    }
    qm_import_rope_factors(im->config, factors);
    const qm_gguf_tensor header = {
        .type = QM_TYPE_F32, .dims = 1, .shape = {pairs, 1, 1, 1}, .data = factors};
    return append(im, "rope_freqs.weight", (qm_source_tensor){.header = header});
}

/* A tied checkpoint holds the matrix under either name, or under both. If the two differ,
 * transformers unties them, and so do we. */
static qm_status add_embeddings(importer *im) {
    qm_checkpoint_tensor *in = qm_checkpoint_find(im->checkpoint, embeddings.stored);
    qm_checkpoint_tensor *out = qm_checkpoint_find(im->checkpoint, output.stored);
    bool tied = im->config->tied;
    if (tied && in != NULL && out != NULL) {
        tied = in->tensor.bytes == out->tensor.bytes &&
               memcmp(in->tensor.data, out->tensor.data, in->tensor.bytes) == 0;
        out->used = tied;
    }
    im->source->shape.tied = tied;
    const bool only_output = tied && in == NULL && out != NULL;
    return add_weight(im, &embeddings, embeddings.name,
                      only_output ? output.stored : embeddings.stored);
}

static qm_status check_all_used(const qm_checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->count; i++) {
        const char *name = checkpoint->tensors[i].tensor.name;
        const bool follows_from_config = strstr(name, "rotary_emb.inv_freq") != NULL;
        if (!checkpoint->tensors[i].used && !follows_from_config) {
            return QM_FAIL(QM_ERR_UNSUPPORTED,
                           "tensor '%s' has no place in the model that config.json describes",
                           name);
        }
    }
    return QM_OK;
}

qm_status qm_import_weights(qm_source *source, const qm_import_config *config,
                            qm_checkpoint *checkpoint) {
    const size_t most_in_layer = QM_COUNT(layer_weights) + QM_COUNT(expert_weights);
    source->tensors =
        calloc(config->layers * most_in_layer + WEIGHTS_OUTSIDE_LAYERS, sizeof *source->tensors);
    if (source->tensors == NULL) {
        return qm_out_of_memory();
    }
    source->shape = (qm_mix_shape){
        .layers = config->layers,
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .experts = config->experts,
    };
    importer im = {
        .source = source,
        .config = config,
        .checkpoint = checkpoint,
        .mixtral_names = config->experts > 0 && strcmp(config->architecture, "llama") == 0,
    };
    QM_TRY(add_embeddings(&im));
    if (config->rope.scaling == QM_SCALING_LLAMA3) {
        QM_TRY(add_rope_factors(&im));
    }
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        QM_TRY(add_layer(&im, layer));
    }
    QM_TRY(add_weight(&im, &output_norm, output_norm.name, output_norm.stored));
    if (!source->shape.tied) {
        QM_TRY(add_weight(&im, &output, output.name, output.stored));
    }
    return check_all_used(checkpoint);
}

void qm_import_weights_release(qm_source *source) {
    for (size_t i = 0; i < source->count; i++) {
        const qm_source_tensor *tensor = &source->tensors[i];
        free((void *)tensor->header.name);
        free((void *)tensor->slices);
        if (!tensor->mapped) {
            free((void *)tensor->header.data);
        }
    }
    free(source->tensors);
}
