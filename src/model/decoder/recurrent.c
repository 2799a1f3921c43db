/* The mixers that have a state in place of keys and values, as ops. */
#include "model/decoder/recorder.h"

#include <math.h>

/* Added to the square of a key's length, whatever the model's other norms have. */
#define UNIT_EPSILON 1e-6F

static qm_tensor state_slots(const qm_recorder *r) {
    return qm_lists_at(r, QM_LIST_SLOT_BEFORE * r->shape.tokens, 2);
}

static qm_tensor convolve(qm_recorder *r, const char *name, qm_tensor x, qm_tensor_role taps) {
    const qm_tensor *past = &r->cache->past_inputs;
    const qm_tensor state =
        qm_tensor_view(past->buffer, 0, past->type, past->shape[0], past->shape[1], past->shape[3]);
    const qm_tensor slots = state_slots(r);
    const qm_tensor out = qm_temporary(r, QM_TYPE_F32, x.shape[0]);
    qm_record(r, name,
              (qm_op){.kind = QM_OP_CONVOLVE,
                      .out = &out,
                      .in = {&x, &qm_weights_of(r, taps)->weight, &state, &slots}});
    return out;
}

/* One matrix gives a gate before the convolution, a gate after it, and its input. */
qm_tensor qm_record_convolution(qm_recorder *r, qm_tensor normed, size_t kept) {
    const size_t width = normed.shape[0];
    const qm_tensor all = qm_project(r, "conv_input", QM_TENSOR_CONVOLUTION_INPUT, normed);
    const qm_tensor gate_before = qm_columns(all, 0, width);
    const qm_tensor x = qm_temporary(r, QM_TYPE_F32, width);
    qm_record_gate(r, "conv_gate_before", QM_ACTIVATION_NONE, x, qm_columns(all, 2 * width, width),
                   &gate_before);
    qm_tensor mixed = convolve(r, "conv", x, QM_TENSOR_CONVOLUTION_TAPS);
    r->count = kept;
    if (kept == 0) {
        return normed;
    }
    mixed = qm_remaining(r, mixed);
    const qm_tensor gate_after = qm_columns(qm_remaining(r, all), width, width);
    qm_record_gate(r, "conv_gate_after", QM_ACTIVATION_NONE, mixed, mixed, &gate_after);
    return qm_project(r, "conv_output", QM_TENSOR_CONVOLUTION_OUTPUT, mixed);
}

/* Returns [heads, tokens, 2]: the logarithm of each head's decay, and its learning rate. */
static qm_tensor find_gates(qm_recorder *r, qm_tensor normed) {
    const size_t heads = r->model->config.delta_value_heads;
    const qm_tensor room = qm_temporary(r, QM_TYPE_F32, 2 * heads);
    const qm_tensor steps = qm_tensor_view(room.buffer, room.offset, room.type, heads, r->count, 1);
    qm_tensor rates = steps;
    rates.offset += steps.stride[2];
    qm_record_product(r, "delta_step", steps, qm_weights_of(r, QM_TENSOR_DELTA_STEP), normed);
    qm_record_product(r, "delta_rate", rates, qm_weights_of(r, QM_TENSOR_DELTA_RATE), normed);
    qm_add_to(r, "delta_step_bias", steps, qm_weights_of(r, QM_TENSOR_DELTA_STEP_BIAS)->weight);
    qm_record_gate(r, "delta_decay", QM_ACTIVATION_SOFTPLUS, steps, steps,
                   &qm_weights_of(r, QM_TENSOR_DELTA_DECAY)->weight);
    qm_record_gate(r, "delta_rate_sigmoid", QM_ACTIVATION_SIGMOID, rates, rates, NULL);
    return qm_tensor_view(room.buffer, room.offset, room.type, heads, r->count, 2);
}

/* An RMS norm whose gain is 1 / sqrt(size) gives each head the length 1. */
static void give_unit_length(qm_recorder *r, qm_tensor heads) {
    qm_record(r, "delta_unit_length",
              (qm_op){.kind = QM_OP_RMS_NORM,
                      .out = &heads,
                      .in = {&heads, &r->layer->plain_gain},
                      .epsilon = UNIT_EPSILON / (float)heads.shape[0]});
}

static qm_tensor apply_delta_rule(qm_recorder *r, qm_tensor mixed, qm_tensor gates) {
    const qm_config *c = &r->model->config;
    const size_t key_width = (size_t)c->delta_key_heads * c->delta_head_size;
    const size_t value_width = mixed.shape[0] - 2 * key_width;
    give_unit_length(r,
                     qm_split(qm_columns(mixed, 0, 2 * key_width), 2 * (size_t)c->delta_key_heads));
    const qm_tensor queries = qm_split(qm_columns(mixed, 0, key_width), c->delta_key_heads);
    const qm_tensor keys = qm_split(qm_columns(mixed, key_width, key_width), c->delta_key_heads);
    const qm_tensor values =
        qm_split(qm_columns(mixed, 2 * key_width, value_width), c->delta_value_heads);
    const qm_tensor slots = state_slots(r);
    const qm_tensor recalled = qm_temporary(r, QM_TYPE_F32, value_width);
    const qm_tensor out = qm_split(recalled, c->delta_value_heads);
    qm_record(r, "delta_rule",
              (qm_op){.kind = QM_OP_DELTA_RULE,
                      .out = &out,
                      .in = {&queries, &keys, &values, &gates, &r->cache->delta_state, &slots},
                      .scale = 1 / sqrtf((float)c->delta_head_size)});
    return recalled;
}

qm_tensor qm_record_delta_net(qm_recorder *r, qm_tensor normed, size_t kept) {
    const qm_tensor all = qm_project(r, "delta_qkv", QM_TENSOR_DELTA_QKV, normed);
    qm_tensor gate = qm_project(r, "delta_gate", QM_TENSOR_DELTA_GATE, normed);
    const qm_tensor gates = find_gates(r, normed);
    const qm_tensor mixed = convolve(r, "delta_conv", all, QM_TENSOR_DELTA_TAPS);
    qm_record_gate(r, "delta_silu", QM_ACTIVATION_SILU, mixed, mixed, NULL);
    qm_tensor recalled = apply_delta_rule(r, mixed, gates);
    r->count = kept;
    if (kept == 0) {
        return normed;
    }
    recalled = qm_remaining(r, recalled);
    gate = qm_remaining(r, gate);
    qm_normalize(r, "delta_norm", qm_split(recalled, r->model->config.delta_value_heads),
                 QM_TENSOR_DELTA_NORM);
    qm_record_gate(r, "delta_gated", QM_ACTIVATION_SILU, gate, gate, &recalled);
    return qm_project(r, "delta_output", QM_TENSOR_DELTA_OUTPUT, gate);
}
