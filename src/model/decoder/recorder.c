#include "model/decoder/recorder.h"

#include "base/common.h"

#include <stdio.h>

void qm_record(qm_recorder *r, const char *name, qm_op op) {
    if (r->is_probed && (op.kind == QM_OP_MATMUL || op.kind == QM_OP_MATMUL_ID)) {
        qm_capture_input(r, op.in[0], op.in[1], op.in[2]);
    } else {
        r->captured.buffer = NULL;
    }
    if (r->program != NULL && r->status == QM_OK) {
        char label[48];
        snprintf(label, sizeof label, "%s%s", r->prefix, name);
        op.size = sizeof op;
        op.label = label;
        r->status = qm_program_add(r->program, &op);
    }
}

void qm_record_copy(qm_recorder *r, const char *name, qm_tensor to, qm_tensor from) {
    qm_record(r, name, (qm_op){.kind = QM_OP_COPY, .out = &to, .in = {&from}});
}

qm_tensor qm_temporary(qm_recorder *r, qm_type type, size_t width) {
    const qm_tensor rows =
        qm_tensor_view(r->workspace->activations, r->top, type, width, r->count, 1);
    r->top += qm_round_up(rows.stride[2], QM_CACHE_LINE);
    r->peak = qm_max(r->peak, r->top);
    return rows;
}

qm_tensor qm_lists_at(const qm_recorder *r, size_t at, size_t lists) {
    const qm_tensor whole = qm_tensor_view(r->workspace->indices, at * sizeof(int32_t), QM_TYPE_I32,
                                           r->shape.tokens, lists, 1);
    return qm_columns(whole, r->shape.tokens - r->count, r->count);
}

void qm_record_norm(qm_recorder *r, const char *name, qm_tensor out, qm_tensor x,
                    const qm_tensor *gain) {
    const float epsilon = r->model->config.norm_epsilon;
    qm_record(r, name,
              (qm_op){.kind = QM_OP_RMS_NORM, .out = &out, .in = {&x, gain}, .epsilon = epsilon});
}

void qm_normalize(qm_recorder *r, const char *name, qm_tensor x, qm_tensor_role gain) {
    qm_record_norm(r, name, x, x, &qm_weights_of(r, gain)->weight);
}

qm_tensor qm_normalized(qm_recorder *r, const char *name, qm_tensor x, qm_tensor_role gain) {
    const qm_tensor normed = qm_temporary(r, QM_TYPE_F32, x.shape[0]);
    qm_record_norm(r, name, normed, x, &qm_weights_of(r, gain)->weight);
    return normed;
}

void qm_record_product(qm_recorder *r, const char *name, qm_tensor out, const qm_weights *matrix,
                       qm_tensor x) {
    qm_record(r, name, (qm_op){.kind = QM_OP_MATMUL, .out = &out, .in = {&matrix->weight, &x}});
    if (matrix->scale.buffer != NULL) {
        qm_record_gate(r, "matrix_scale", QM_ACTIVATION_NONE, out, out, &matrix->scale);
    }
}

qm_tensor qm_project(qm_recorder *r, const char *name, qm_tensor_role role, qm_tensor x) {
    const qm_weights *matrix = qm_weights_of(r, role);
    const qm_tensor out = qm_temporary(r, QM_TYPE_F32, matrix->weight.shape[1]);
    qm_record_product(r, name, out, matrix, x);
    return out;
}

void qm_add_to(qm_recorder *r, const char *name, qm_tensor sum, qm_tensor term) {
    qm_record(r, name, (qm_op){.kind = QM_OP_ADD, .out = &sum, .in = {&sum, &term}});
}

void qm_add_bias(qm_recorder *r, const char *name, qm_tensor sum, const qm_weights *weights) {
    if (weights->bias.buffer != NULL) {
        qm_add_to(r, name, sum, weights->bias);
    }
}

void qm_record_gate(qm_recorder *r, const char *name, qm_activation activation, qm_tensor out,
                    qm_tensor x, const qm_tensor *y) {
    qm_record(r, name,
              (qm_op){.kind = QM_OP_GATE, .out = &out, .in = {&x, y}, .activation = activation});
}

void qm_scale_by(qm_recorder *r, const char *name, qm_tensor x, float scale) {
    if (scale != 0 && scale != 1) {
        qm_record(r, name, (qm_op){.kind = QM_OP_GATE, .out = &x, .in = {&x}, .scale = scale});
    }
}
