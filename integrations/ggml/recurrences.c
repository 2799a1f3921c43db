/* The convolution and the gated delta rule. ggml's ops take the states as inputs, one for each
 * sequence, and all their sequences have the same number of tokens. */
#include "translation.h"

#include <math.h>

/* It lasts until the next node. */
static qm_status find_temporary(translation *t, size_t count, float **floats) {
    if (count > t->temporary_count) {
        QM_TRY(plan_allocate(t->plan, count * sizeof(float), &t->temporary));
        t->temporary_count = count;
    }
    *floats = t->temporary;
    return QM_OK;
}

static qm_status view_floats(translation *t, const float *at, size_t columns, size_t rows,
                             size_t slices, qm_tensor *view) {
    *view = qm_tensor_view(NULL, 0, QM_TYPE_F32, columns, rows, slices);
    return plan_locate(t->plan, at, NULL, view);
}

/* Gives each token the slot of its sequence. */
static qm_status view_slots(translation *t, size_t tokens, size_t sequences, qm_tensor *view) {
    int32_t *slots = NULL;
    QM_TRY(plan_allocate(t->plan, tokens * sequences * sizeof *slots, &slots));
    for (size_t i = 0; i < tokens * sequences; i++) {
        slots[i] = (int32_t)(i / tokens);
    }
    *view = qm_tensor_view(NULL, 0, QM_TYPE_I32, tokens * sequences, 1, 1);
    return plan_locate(t->plan, slots, NULL, view);
}

/* Each of ggml's rows is a channel: its state, and then its tokens. */
qm_status translate_convolution(translation *t, const host_tensor *node) {
    const host_tensor *series = node->src[0];
    const host_tensor *weights = node->src[1];
    QM_TRY(check_known(node, 2, 0));
    if (!is_contiguous_f32(series) || !is_contiguous_f32(weights) || weights->ne[0] < 2) {
        return refuse("its inputs are not contiguous, or it has no state");
    }
    const size_t width = (size_t)weights->ne[0];
    const size_t channels = (size_t)node->ne[0];
    const size_t tokens = (size_t)node->ne[1];
    const size_t sequences = (size_t)node->ne[2];
    const size_t length = width - 1 + tokens;
    float *taps = NULL;
    QM_TRY(find_temporary(t, (width + sequences * length) * channels, &taps));
    float *rows = taps + width * channels;
    QM_TRY(emit_transposition(t, (transposition){weights->data, taps, channels, width, 1}));
    QM_TRY(emit_transposition(t, (transposition){series->data, rows, channels, length, sequences}));

    qm_tensor in[4];
    qm_tensor out;
    QM_TRY(view_floats(t, taps, channels, width, 1, &in[1]));
    QM_TRY(view_slots(t, tokens, 1, &in[3]));
    QM_TRY(view_tensor(t, node, &out));
    out.shape[2] = 1;
    for (size_t i = 0; i < sequences; i++, rows += length * channels, out.offset += node->nb[2]) {
        QM_TRY(view_floats(t, rows + (width - 1) * channels, channels, tokens, 1, &in[0]));
        QM_TRY(view_floats(t, rows, channels, width - 1, 1, &in[2]));
        QM_TRY(emit_op(
            t,
            (qm_op){.kind = QM_OP_CONVOLVE, .out = &out, .in = {&in[0], &in[1], &in[2], &in[3]}}));
    }
    return QM_OK;
}

enum { QUERIES, KEYS, VALUES, DECAYS, RATES, STATES, SOURCES };

/* qmill has the two gates in one operand. */
static qm_status join_gates(translation *t, const host_tensor *node, size_t heads, size_t tokens,
                            qm_tensor *gates) {
    float *both = NULL;
    QM_TRY(find_temporary(t, 2 * heads * tokens, &both));
    for (size_t i = 0; i < 2; i++) {
        const host_tensor *gate = node->src[DECAYS + i];
        if (!is_contiguous_f32(gate) || ggml.nbytes(gate) != heads * tokens * sizeof(float)) {
            return refuse("it has a gate for each element");
        }
        qm_tensor from = qm_tensor_view(NULL, 0, QM_TYPE_F32, heads, tokens, 1);
        qm_tensor to;
        QM_TRY(plan_locate(t->plan, gate->data, gate->buffer, &from));
        QM_TRY(view_floats(t, both + i * heads * tokens, heads, tokens, 1, &to));
        QM_TRY(emit_op(t, (qm_op){.kind = QM_OP_COPY, .out = &to, .in = {&from}}));
    }
    return view_floats(t, both, heads, tokens, 2, gates);
}

/* The result is the outputs, and then the new states. */
qm_status translate_delta_rule(translation *t, const host_tensor *node) {
    const int64_t *ne = node->src[VALUES]->ne;
    const size_t size = (size_t)ne[0];
    const size_t heads = (size_t)ne[1];
    const size_t sequences = (size_t)ne[3];
    const size_t tokens = (size_t)ne[2] * sequences;
    const size_t state_bytes = size * size * heads * sequences * sizeof(float);
    QM_TRY(check_known(node, SOURCES, node->op_params[0] == 1 ? 1 : 0));
    if (!is_contiguous_f32(node->src[STATES]) || ggml.nbytes(node->src[STATES]) != state_bytes ||
        ggml.nbytes(node) != size * heads * tokens * sizeof(float) + state_bytes) {
        return refuse("it keeps the states of several tokens");
    }
    qm_tensor in[QM_OP_INPUTS];
    for (size_t i = QUERIES; i <= VALUES; i++) {
        QM_TRY(view_tensor(t, node->src[i], &in[i]));
        QM_TRY(join_sequences(&in[i]));
    }
    QM_TRY(join_gates(t, node, heads, tokens, &in[3]));
    QM_TRY(view_slots(t, tokens / sequences, sequences, &in[5]));

    float *states = (float *)node->data + size * heads * tokens;
    qm_tensor out = qm_tensor_view(NULL, 0, QM_TYPE_F32, size, heads, tokens);
    in[4] = qm_tensor_view(NULL, 0, QM_TYPE_F32, size, size, heads);
    in[4].shape[3] = sequences;
    QM_TRY(plan_locate(t->plan, node->data, node->buffer, &out));
    QM_TRY(plan_locate(t->plan, states, node->buffer, &in[4]));
    QM_TRY(emit_transposition(
        t, (transposition){node->src[STATES]->data, states, size, size, heads * sequences}));
    QM_TRY(emit_op(t, (qm_op){.kind = QM_OP_DELTA_RULE,
                              .out = &out,
                              .in = {&in[0], &in[1], &in[2], &in[3], &in[4], &in[5]},
                              .scale = 1 / sqrtf((float)size)}));
    return emit_transposition(t, (transposition){states, states, size, size, heads * sequences});
}
