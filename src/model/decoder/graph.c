/* The decoder as a program of ops. */
#include "model/arch/arch.h"
#include "model/decoder/recorder.h"

#include <math.h>
#include <stdio.h>

static qm_tensor look_up(qm_recorder *r, const char *name, const qm_weights *table) {
    const qm_tensor ids = qm_lists_at(r, QM_LIST_IDS, 1);
    const qm_tensor rows = qm_temporary(r, QM_TYPE_F32, table->weight.shape[0]);
    qm_record(r, name, (qm_op){.kind = QM_OP_GET_ROWS, .out = &rows, .in = {&table->weight, &ids}});
    return rows;
}

static qm_tensor hidden_rows(const qm_recorder *r) {
    return qm_remaining(r, qm_tensor_view(r->workspace->hidden, 0, QM_TYPE_F32,
                                          r->model->config.width, r->shape.tokens, 1));
}

/* Turns a prediction head's embeddings into its residual. */
static void join_hidden_states(qm_recorder *r, qm_tensor embeddings) {
    const qm_weights *weights = r->model->layers[0].weights;
    const size_t width = embeddings.shape[0];
    const qm_tensor both = qm_temporary(r, QM_TYPE_F32, 2 * width);
    qm_record_norm(r, "head_token_norm", qm_columns(both, 0, width), embeddings,
                   &weights[QM_TENSOR_HEAD_TOKEN_NORM].weight);
    qm_record_norm(r, "head_state_norm", qm_columns(both, width, width), hidden_rows(r),
                   &weights[QM_TENSOR_HEAD_STATE_NORM].weight);
    qm_record_product(r, "head_join", embeddings, &weights[QM_TENSOR_HEAD_JOIN], both);
}

/* The inputs of all the layers, side by side: a lookup, and a projection of the usual embedding. */
static qm_tensor make_layer_inputs(qm_recorder *r, qm_tensor embeddings) {
    const qm_model *model = r->model;
    const qm_tensor inputs = look_up(r, "layer_embd", &model->layer_embeddings);
    const size_t above_inputs = r->top;
    const qm_tensor projected = qm_temporary(r, QM_TYPE_F32, inputs.shape[0]);
    const qm_tensor by_layer = qm_split(projected, model->config.layer_count);
    qm_scale_by(r, "layer_embd_scale", inputs, sqrtf((float)model->config.layer_input_size));
    qm_record_product(r, "layer_proj", projected, &model->layer_projection, embeddings);
    qm_scale_by(r, "layer_proj_scale", projected, 1 / sqrtf((float)model->config.width));
    qm_record_norm(r, "layer_proj_norm", by_layer, by_layer, &model->layer_projection_norm.weight);
    qm_add_to(r, "layer_inputs", inputs, projected);
    qm_scale_by(r, "layer_inputs_scale", inputs, sqrtf(0.5F));
    r->top = above_inputs;
    return inputs;
}

static void mixer_block(qm_recorder *r, qm_tensor residual, size_t kept) {
    const qm_tensor normed = qm_normalized(r, "attn_norm", residual, QM_TENSOR_MIXER_NORM);
    qm_tensor update;
    if (qm_has_part(r, QM_PART_ATTENTION)) {
        update = qm_record_attention(r, normed, kept);
    } else if (qm_has_part(r, QM_PART_DELTA_NET)) {
        update = qm_record_delta_net(r, normed, kept);
    } else {
        update = qm_record_convolution(r, normed, kept);
    }
    if (kept == 0) {
        return;
    }
    if (qm_has_part(r, QM_PART_NORMS_AFTER)) {
        qm_normalize(r, "attn_post_norm", update, QM_TENSOR_AFTER_MIXER_NORM);
    }
    qm_scale_by(r, "attn_scale", update, r->model->config.residual_scale);
    qm_add_to(r, "attn_residual", qm_remaining(r, residual), update);
}

static void feed_forward_block(qm_recorder *r, qm_tensor residual) {
    const qm_tensor update = qm_record_feed_forward(r, residual);
    if (qm_has_part(r, QM_PART_NORMS_AFTER)) {
        qm_normalize(r, "ffn_post_norm", update, QM_TENSOR_AFTER_FFN_NORM);
    }
    qm_scale_by(r, "ffn_scale", update, r->model->config.residual_scale);
    qm_add_to(r, "ffn_residual", residual, update);
}

static void input_block(qm_recorder *r, qm_tensor residual, qm_tensor input) {
    const qm_tensor gate = qm_project(r, "inp_gate", QM_TENSOR_INPUT_GATE, residual);
    qm_record_gate(r, "inp_gated_unit", r->model->config.architecture->activation, gate, gate,
                   &input);
    const qm_tensor update = qm_project(r, "inp_output", QM_TENSOR_INPUT_OUTPUT, gate);
    qm_normalize(r, "inp_post_norm", update, QM_TENSOR_AFTER_INPUT_NORM);
    qm_add_to(r, "inp_residual", residual, update);
}

/* Once the last layer with a cache has all the tokens, only those that are asked about go on. */
static size_t tokens_kept_by(const qm_recorder *r, uint32_t index) {
    const qm_config *config = &r->model->config;
    const bool gives_all_states = r->workspace->hidden != NULL && !qm_is_prediction_head(r->model);
    const bool fills_last_cache = index + 1 + config->shared_kv_layers == config->layer_count;
    return fills_last_cache && !gives_all_states ? r->shape.outputs : r->count;
}

/* Only the residual outlives a block, so all blocks use the same memory above it. */
static void record_layer(qm_recorder *r, uint32_t index, qm_tensor residual, qm_tensor inputs) {
    const qm_config *config = &r->model->config;
    const size_t base = r->top;
    r->config = &config->layers[index];
    r->layer = &r->model->layers[index];
    r->cache = &r->workspace->cache
                    ->layers[qm_has_part(r, QM_PART_SHARED_KV) ? r->config->kv_layer : index];
    snprintf(r->prefix, sizeof r->prefix, "blk.%u.", index);
    mixer_block(r, qm_remaining(r, residual), tokens_kept_by(r, index));
    r->top = base;
    if (r->count == 0) {
        return;
    }
    residual = qm_remaining(r, residual);
    feed_forward_block(r, residual);
    r->top = base;
    if (qm_has_part(r, QM_PART_LAYER_INPUT)) {
        const size_t size = config->layer_input_size;
        input_block(r, residual, qm_columns(qm_remaining(r, inputs), index * size, size));
        r->top = base;
    }
    const qm_tensor *scale = &qm_weights_of(r, QM_TENSOR_OUTPUT_SCALE)->weight;
    if (scale->buffer != NULL) {
        qm_record_gate(r, "output_scale", QM_ACTIVATION_NONE, residual, residual, scale);
    }
}

static void output_block(qm_recorder *r, qm_tensor residual) {
    const qm_model *model = r->model;
    const qm_config *config = &model->config;
    const qm_tensor normed =
        r->workspace->hidden ? hidden_rows(r) : qm_temporary(r, QM_TYPE_F32, config->width);
    r->prefix[0] = '\0';
    qm_record_norm(r, "output_norm", normed, residual, &model->output_norm.weight);
    r->count = r->shape.outputs;
    if (r->count == 0) {
        return;
    }
    const qm_tensor logits =
        qm_tensor_view(r->workspace->logits, 0, QM_TYPE_F32, config->vocab_size, r->count, 1);
    qm_record_product(r, "output", logits, &model->output, qm_remaining(r, normed));
    qm_add_bias(r, "output_bias", logits, &model->output);
    qm_scale_by(r, "output_scale", logits,
                config->logit_divisor != 0 ? 1 / config->logit_divisor : 1);
    if (config->logit_cap != 0) {
        qm_record(r, "output_cap",
                  (qm_op){.kind = QM_OP_GATE,
                          .out = &logits,
                          .in = {&logits},
                          .soft_cap = config->logit_cap,
                          .activation = QM_ACTIVATION_SOFT_CAP});
    }
}

/* Layers that share keys and values need the cache of those they share with. So the residuals stay
 * as they were before the first such source, and each later probe runs the layers from there. */
static uint32_t first_shared_layer(const qm_config *config) {
    uint32_t first = config->layer_count;
    for (const qm_layer_config *layer = config->layers;
         layer < config->layers + config->layer_count; layer++) {
        if ((layer->parts & QM_PART_SHARED_KV) && layer->kv_layer < first) {
            first = layer->kv_layer;
        }
    }
    return first;
}

static void record_probe(qm_recorder *r, qm_tensor residual, qm_tensor inputs) {
    const qm_model *model = r->model;
    const uint32_t probed = r->workspace->probe->layer;
    const uint32_t first_shared = first_shared_layer(&model->config);
    const uint32_t first = probed < first_shared ? probed : first_shared;
    qm_probe_clear(r->workspace->probe);
    if (first > 0) {
        qm_record_copy(r, "residual_in", residual, hidden_rows(r));
    }
    for (uint32_t i = first; i <= probed && i < model->config.layer_count; i++) {
        r->is_probed = i == probed;
        record_layer(r, i, residual, inputs);
    }
    if (probed == model->config.layer_count) {
        qm_record_norm(r, "output_norm", residual, residual, &model->output_norm.weight);
        qm_capture_input(r, &model->output.weight, &residual, NULL);
    } else if (probed < first_shared) {
        qm_record_copy(r, "residual_out", hidden_rows(r), residual);
    }
}

static void record_pass(qm_recorder *r) {
    const qm_config *config = &r->model->config;
    const qm_tensor residual = look_up(r, "token_embd", &r->model->embeddings);
    qm_scale_by(r, "token_embd_scale", residual, config->embedding_scale);
    if (qm_is_prediction_head(r->model)) {
        join_hidden_states(r, residual);
    }
    const qm_tensor inputs =
        config->layer_input_size > 0 ? make_layer_inputs(r, residual) : (qm_tensor){0};
    if (r->workspace->probe != NULL) {
        record_probe(r, residual, inputs);
        return;
    }
    for (uint32_t i = 0; i < config->layer_count && r->count > 0; i++) {
        record_layer(r, i, residual, inputs);
    }
    if (r->count > 0) {
        output_block(r, qm_remaining(r, residual));
    }
}

/* A pass with fewer tokens or outputs allocates no other temporaries, and none that is larger. */
size_t qm_decoder_activation_bytes(const qm_model *model, const qm_cache *cache, size_t tokens) {
    qm_recorder r = {model, &(qm_workspace){.cache = cache}, {tokens, tokens}, .count = tokens};
    record_pass(&r);
    return r.peak;
}

qm_status qm_decoder_record(const qm_model *model, const qm_workspace *workspace,
                            qm_pass_shape shape, qm_program **program) {
    qm_recorder r = {model, workspace, shape, .count = shape.tokens};
    QM_TRY(qm_program_create(model->device, &r.program));
    record_pass(&r);
    if (r.status != QM_OK) {
        qm_program_release(r.program);
        return r.status;
    }
    *program = r.program;
    return QM_OK;
}
