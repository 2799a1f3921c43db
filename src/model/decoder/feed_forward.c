/* A layer's feed-forward network as ops. */
#include "model/arch/arch.h"
#include "model/decoder/recorder.h"

#include <math.h>

static void gated_unit(qm_recorder *r, qm_tensor out, qm_tensor gate, qm_tensor up) {
    const qm_activation activation = r->model->config.architecture->activation;
    if (activation == QM_ACTIVATION_SILU) {
        qm_record(r, "ffn_swiglu", (qm_op){.kind = QM_OP_SWIGLU, .out = &out, .in = {&gate, &up}});
    } else {
        qm_record_gate(r, "ffn_gated_unit", activation, out, gate, &up);
    }
}

/* Each row of `both` has its gates, and then its ups. `out` is as long as either. */
static void fused_gated_unit(qm_recorder *r, qm_tensor out, qm_tensor both) {
    const size_t width = out.shape[0];
    gated_unit(r, out, qm_columns(both, 0, width), qm_columns(both, width, width));
}

static qm_tensor dense_network(qm_recorder *r, qm_tensor normed) {
    qm_tensor hidden;
    if (qm_has_part(r, QM_PART_FUSED_GATE_UP)) {
        hidden = qm_temporary(r, QM_TYPE_F32, r->config->ffn_width);
        fused_gated_unit(r, hidden, qm_project(r, "ffn_gate_up", QM_TENSOR_GATE_UP, normed));
    } else {
        hidden = qm_project(r, "ffn_gate", QM_TENSOR_GATE, normed);
        const qm_tensor up = qm_project(r, "ffn_up", QM_TENSOR_UP, normed);
        qm_add_bias(r, "ffn_gate_bias", hidden, qm_weights_of(r, QM_TENSOR_GATE));
        qm_add_bias(r, "ffn_up_bias", up, qm_weights_of(r, QM_TENSOR_UP));
        gated_unit(r, hidden, hidden, up);
    }
    const qm_tensor update = qm_project(r, "ffn_down", QM_TENSOR_DOWN, hidden);
    qm_add_bias(r, "ffn_down_bias", update, qm_weights_of(r, QM_TENSOR_DOWN));
    return update;
}

/* Each token's chosen experts, and the logits whose softmax weighs them. */
typedef struct choice {
    qm_tensor ids;
    qm_tensor logits;
} choice;

/* A sigmoid router weighs by sigmoids over their sum, which is the softmax of their logarithms. */
static choice choose(qm_recorder *r, qm_tensor x, float logit_scale) {
    const qm_tensor logits = qm_project(r, "ffn_gate_inp", QM_TENSOR_ROUTER, x);
    qm_add_bias(r, "ffn_gate_inp_bias", logits, qm_weights_of(r, QM_TENSOR_ROUTER));
    qm_scale_by(r, "ffn_gate_inp_scale", logits, logit_scale);
    qm_tensor scores = logits;
    if (qm_has_part(r, QM_PART_SIGMOID_ROUTER)) {
        scores = qm_temporary(r, QM_TYPE_F32, logits.shape[0]);
        qm_record_gate(r, "ffn_scores", QM_ACTIVATION_SIGMOID, scores, logits, NULL);
        qm_add_to(r, "ffn_choice_bias", scores, qm_weights_of(r, QM_TENSOR_CHOICE_BIAS)->weight);
        qm_record_gate(r, "ffn_log_scores", QM_ACTIVATION_LOG_SIGMOID, logits, logits, NULL);
    }
    const qm_tensor ids = qm_temporary(r, QM_TYPE_I32, r->model->config.experts_used);
    qm_record(r, "ffn_route", (qm_op){.kind = QM_OP_ROUTE, .out = &ids, .in = {&scores}});
    return (choice){ids, logits};
}

/* [rows, chosen experts, tokens] */
static qm_tensor rows_for_chosen(qm_recorder *r, size_t rows) {
    const size_t used = r->model->config.experts_used;
    return qm_split(qm_temporary(r, QM_TYPE_F32, rows * used), used);
}

/* Looks up each chosen expert's scale, as a row of one element. */
static void scale_chosen(qm_recorder *r, qm_tensor results, const qm_tensor *all, qm_tensor ids) {
    const size_t count = ids.shape[0] * ids.shape[1];
    const qm_tensor scales = rows_for_chosen(r, 1);
    const qm_tensor table = qm_tensor_view(all->buffer, 0, all->type, 1, all->shape[0], 1);
    const qm_tensor list = qm_tensor_view(ids.buffer, ids.offset, ids.type, count, 1, 1);
    const qm_tensor out = qm_tensor_view(scales.buffer, scales.offset, scales.type, 1, count, 1);
    qm_record(r, "ffn_exps_scales",
              (qm_op){.kind = QM_OP_GET_ROWS, .out = &out, .in = {&table, &list}});
    qm_record_gate(r, "ffn_exps_scaled", QM_ACTIVATION_NONE, results, results, &scales);
}

static qm_tensor project_chosen(qm_recorder *r, const char *name, qm_tensor_role role, qm_tensor x,
                                qm_tensor ids) {
    const qm_tensor *experts = &qm_weights_of(r, role)->weight;
    const qm_tensor out = rows_for_chosen(r, experts->shape[1]);
    qm_record(r, name, (qm_op){.kind = QM_OP_MATMUL_ID, .out = &out, .in = {experts, &x, &ids}});
    const qm_tensor *scales = &qm_weights_of(r, role)->scale;
    if (scales->buffer != NULL) {
        scale_chosen(r, out, scales, ids);
    }
    return out;
}

static void add_chosen_biases(qm_recorder *r, const char *name, qm_tensor_role role, qm_tensor sum,
                              qm_tensor ids) {
    const qm_tensor *biases = &qm_weights_of(r, role)->bias;
    if (biases->buffer != NULL) {
        qm_record(r, name, (qm_op){.kind = QM_OP_ADD, .out = &sum, .in = {&sum, biases, &ids}});
    }
}

static qm_tensor run_chosen(qm_recorder *r, qm_tensor normed, qm_tensor ids) {
    const qm_tensor x = qm_split(normed, 1);
    qm_tensor hidden;
    if (qm_has_part(r, QM_PART_FUSED_EXPERTS)) {
        hidden = rows_for_chosen(r, r->model->config.expert_width);
        fused_gated_unit(r, hidden,
                         project_chosen(r, "ffn_gate_up_exps", QM_TENSOR_EXPERT_GATE_UPS, x, ids));
    } else {
        hidden = project_chosen(r, "ffn_gate_exps", QM_TENSOR_EXPERT_GATES, x, ids);
        const qm_tensor up = project_chosen(r, "ffn_up_exps", QM_TENSOR_EXPERT_UPS, x, ids);
        add_chosen_biases(r, "ffn_gate_exps_bias", QM_TENSOR_EXPERT_GATES, hidden, ids);
        add_chosen_biases(r, "ffn_up_exps_bias", QM_TENSOR_EXPERT_UPS, up, ids);
        gated_unit(r, hidden, hidden, up);
    }
    const qm_tensor down = project_chosen(r, "ffn_down_exps", QM_TENSOR_EXPERT_DOWNS, hidden, ids);
    add_chosen_biases(r, "ffn_down_exps_bias", QM_TENSOR_EXPERT_DOWNS, down, ids);
    return down;
}

static qm_tensor mix(qm_recorder *r, qm_tensor results, choice chosen) {
    const qm_tensor update = qm_temporary(r, QM_TYPE_F32, results.shape[0]);
    qm_record(r, "ffn_mix",
              (qm_op){.kind = QM_OP_MIX_EXPERTS,
                      .out = &update,
                      .in = {&results, &chosen.logits, &chosen.ids}});
    qm_scale_by(r, "ffn_mix_scale", update, r->model->config.expert_scale);
    return update;
}

static qm_tensor shared_expert(qm_recorder *r, qm_tensor normed) {
    const qm_tensor hidden = qm_project(r, "ffn_gate_shexp", QM_TENSOR_SHARED_GATE, normed);
    gated_unit(r, hidden, hidden, qm_project(r, "ffn_up_shexp", QM_TENSOR_SHARED_UP, normed));
    const qm_tensor update = qm_project(r, "ffn_down_shexp", QM_TENSOR_SHARED_DOWN, hidden);
    if (qm_has_part(r, QM_PART_SHARED_GATE)) {
        const qm_tensor weight =
            qm_project(r, "ffn_gate_inp_shexp", QM_TENSOR_SHARED_WEIGHT, normed);
        qm_record_gate(r, "ffn_shexp_sigmoid", QM_ACTIVATION_SIGMOID, weight, weight, NULL);
        qm_record_gate(r, "ffn_shexp_weight", QM_ACTIVATION_NONE, update, update, &weight);
    }
    return update;
}

static qm_tensor network_of_experts(qm_recorder *r, qm_tensor normed) {
    const choice chosen = choose(r, normed, 1);
    const qm_tensor update = mix(r, run_chosen(r, normed, chosen.ids), chosen);
    if (qm_has_part(r, QM_PART_SHARED_EXPERT)) {
        qm_add_to(r, "ffn_shexp_sum", update, shared_expert(r, normed));
    }
    return update;
}

/* Beside a dense network, the router and the experts have norms of their own. */
static qm_tensor experts_beside_dense(qm_recorder *r, qm_tensor residual) {
    const choice chosen =
        choose(r, qm_normalized(r, "ffn_gate_inp_norm", residual, QM_TENSOR_ROUTER_NORM),
               1 / sqrtf((float)residual.shape[0]));
    const qm_tensor normed = qm_normalized(r, "ffn_exps_norm", residual, QM_TENSOR_EXPERTS_NORM);
    const qm_tensor results = run_chosen(r, normed, chosen.ids);
    scale_chosen(r, results, &qm_weights_of(r, QM_TENSOR_EXPERT_SCALES)->weight, chosen.ids);
    const qm_tensor update = mix(r, results, chosen);
    qm_normalize(r, "ffn_exps_post_norm", update, QM_TENSOR_AFTER_EXPERTS_NORM);
    return update;
}

qm_tensor qm_record_feed_forward(qm_recorder *r, qm_tensor residual) {
    const qm_tensor normed = qm_normalized(r, "ffn_norm", residual, QM_TENSOR_FFN_NORM);
    if (!qm_has_part(r, QM_PART_DENSE)) {
        return network_of_experts(r, normed);
    }
    const qm_tensor update = dense_network(r, normed);
    if (qm_has_part(r, QM_PART_EXPERTS)) {
        qm_normalize(r, "ffn_dense_post_norm", update, QM_TENSOR_AFTER_DENSE_NORM);
        qm_add_to(r, "ffn_exps_sum", update, experts_beside_dense(r, residual));
    }
    return update;
}
