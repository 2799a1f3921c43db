/* The nodes that each become one op. */
#include "translation.h"

#include <string.h>

bool node_is_product(const host_tensor *node) {
    return host_op_is(node, "MUL_MAT") || host_op_is(node, "MUL_MAT_ID");
}

/* A product's options are only hints. */
static qm_status describe_product(const host_tensor *node, const qm_tensor *in,
                                  const qm_tensor *out, qm_op *op) {
    const bool has_ids = host_op_is(node, "MUL_MAT_ID");
    *op = (qm_op){sizeof *op,
                  has_ids ? QM_OP_MATMUL_ID : QM_OP_MATMUL,
                  out,
                  {&in[0], &in[1], has_ids ? &in[2] : NULL}};
    return check_known(node, has_ids ? 3 : 2, QM_COUNT(node->op_params));
}

bool has_fast_kernel(const host_tensor *node) {
    qm_tensor in[3];
    qm_tensor out;
    qm_op op = {sizeof op, QM_OP_GET_ROWS, &out, {&in[0], &in[1]}};
    qm_status status = describe_tensor(node, &out);
    if (status == QM_OK && !host_op_is(node, "GET_ROWS")) {
        status = node_is_product(node) ? describe_product(node, in, &out, &op) : QM_ERR_UNSUPPORTED;
    }
    for (size_t i = 0; status == QM_OK && op.in[i] != NULL; i++) {
        status = describe_tensor(node->src[i], &in[i]);
    }
    /* A fallback with nothing rejected is the generic kernel. */
    qm_plan found = {.size = sizeof found};
    return status == QM_OK && qm_op_explain(plugin_cpu, &op, &found) == QM_OK &&
           !(found.fallback && found.rejection_count == 0);
}

qm_status translate_product(translation *t, const host_tensor *node) {
    qm_tensor in[3];
    qm_tensor out;
    qm_op op;
    QM_TRY(describe_product(node, in, &out, &op));
    QM_TRY(view_operands(t, node, op.in[2] ? 3 : 2, in, &out));
    return emit_op(t, op);
}

qm_status translate_get_rows(translation *t, const host_tensor *node) {
    qm_tensor in[2];
    qm_tensor out;
    QM_TRY(check_known(node, 2, 0));
    QM_TRY(view_operands(t, node, 2, in, &out));
    if (node->src[0]->ne[0] == 1) {
        return refuse("it picks single numbers");
    }
    return emit_op(t, (qm_op){.kind = QM_OP_GET_ROWS, .out = &out, .in = {&in[0], &in[1]}});
}

/* Narrows ggml's 64-bit slot numbers to 32 bits, once for all the layers that use the list. */
typedef struct slot_feed {
    feed base;
    const host_tensor *wide;
    int32_t narrow[];
} slot_feed;

static bool narrow_slots(feed *base) {
    slot_feed *self = (slot_feed *)base;
    const int64_t *slots = self->wide->data;
    for (int64_t i = 0; i < self->wide->ne[0]; i++) {
        self->narrow[i] = (uint64_t)slots[i] <= INT32_MAX ? (int32_t)slots[i] : -1;
    }
    return true;
}

static bool serves(const feed *base, const host_tensor *slots) {
    return base->before_run == narrow_slots && ((const slot_feed *)base)->wide == slots;
}

static qm_status view_slots(translation *t, const host_tensor *slots, qm_tensor *view) {
    if (!host_is_slot_list(slots)) {
        return view_tensor(t, slots, view);
    }
    slot_feed *self = (slot_feed *)find_feed(t, serves, slots);
    if (self == NULL) {
        QM_TRY(is_computed_so_far(t, slots) ? refuse("the graph computes its slots") : QM_OK);
        QM_TRY(add_feed(t, sizeof *self + (size_t)slots->ne[0] * sizeof(int32_t), narrow_slots,
                        &self));
        self->wide = slots;
    }
    *view = qm_tensor_view(NULL, 0, QM_TYPE_I32, (uint64_t)slots->ne[0], 1, 1);
    return plan_locate(t->plan, self->narrow, NULL, view);
}

qm_status translate_set_rows(translation *t, const host_tensor *node) {
    qm_tensor x;
    qm_tensor slots;
    qm_tensor out;
    QM_TRY(check_known(node, 3, 0));
    QM_TRY(view_operands(t, node, 1, &x, &out));
    if (x.shape[0] == 1 || x.shape[2] * x.shape[3] != 1) {
        return refuse("it stores single numbers, or has several matrices");
    }
    QM_TRY(view_slots(t, node->src[1], &slots));
    x.shape[2] = x.shape[1];
    x.stride[2] = x.stride[1];
    x.shape[1] = 1;
    return emit_op(t, (qm_op){.kind = QM_OP_SET_ROWS, .out = &out, .in = {&x, &slots}});
}

qm_status translate_copy(translation *t, const host_tensor *node) {
    qm_tensor x;
    qm_tensor out;
    QM_TRY(check_known(node, 2, 0));
    QM_TRY(view_operands(t, node, 1, &x, &out));
    if (is_contiguous_f32(node)) { /* the output may have rows of another length */
        out = (qm_tensor){out.buffer, out.offset, out.type};
        size_t stride = sizeof(float);
        for (size_t d = 0; d < QM_MAX_DIMS; d++) {
            out.shape[d] = x.shape[d];
            out.stride[d] = stride;
            stride *= x.shape[d];
        }
    }
    return emit_op(t, (qm_op){.kind = QM_OP_COPY, .out = &out, .in = {&x}});
}

/* The row by which the next node multiplies the norm, or NULL. It must do so in place, so that no
 * other node can read the norm without its gain. */
static const host_tensor *gain_after(const translation *t, const host_tensor *norm) {
    const host_tensor *next = t->index + 1 < ggml.graph_n_nodes(t->graph)
                                  ? ggml.graph_node(t->graph, t->index + 1)
                                  : NULL;
    if (next == NULL || next->src[0] != norm || next->data != norm->data ||
        !(next->flags & GGML_TENSOR_FLAG_COMPUTE) || !host_op_is(next, "MUL")) {
        return NULL;
    }
    const host_tensor *gain = next->src[1];
    const bool is_row = gain->ne[0] == norm->ne[0] && gain->ne[1] * gain->ne[2] * gain->ne[3] == 1;
    return is_row && is_contiguous_f32(gain) && gain->data != norm->data ? gain : NULL;
}

static qm_status view_ones(translation *t, size_t count, qm_tensor *view) {
    if (count > t->ones_count) {
        QM_TRY(plan_allocate(t->plan, count * sizeof *t->ones, &t->ones));
        t->ones_count = count;
        for (size_t i = 0; i < count; i++) {
            t->ones[i] = 1;
        }
    }
    *view = qm_tensor_view(NULL, 0, QM_TYPE_F32, count, 1, 1);
    return plan_locate(t->plan, t->ones, NULL, view);
}

qm_status translate_norm(translation *t, const host_tensor *node) {
    qm_tensor x;
    qm_tensor gain;
    qm_tensor out;
    QM_TRY(check_known(node, 1, 1));
    QM_TRY(view_operands(t, node, 1, &x, &out));
    const host_tensor *gains = gain_after(t, node);
    QM_TRY(gains ? view_tensor(t, gains, &gain) : view_ones(t, x.shape[0], &gain));
    QM_TRY(emit_op(t, (qm_op){.kind = QM_OP_RMS_NORM,
                              .out = &out,
                              .in = {&x, &gain},
                              .epsilon = float_option(node, 0)}));
    t->index += gains != NULL;
    return QM_OK;
}

/* qmill works in place only on the first input. */
static qm_status emit_commutative(translation *t, const host_tensor *node, qm_op_kind kind) {
    const bool has_ids = host_op_is(node, "ADD_ID");
    qm_tensor in[3];
    qm_tensor out;
    QM_TRY(check_known(node, has_ids ? 3 : 2, 0));
    QM_TRY(view_operands(t, node, has_ids ? 3 : 2, in, &out));
    const bool swaps = node->src[1]->data == node->data;
    return emit_op(t, (qm_op){.kind = kind,
                              .out = &out,
                              .in = {&in[swaps], &in[!swaps], has_ids ? &in[2] : NULL}});
}

qm_status translate_add(translation *t, const host_tensor *node) {
    return emit_commutative(t, node, QM_OP_ADD);
}

qm_status translate_multiply(translation *t, const host_tensor *node) {
    return emit_commutative(t, node, QM_OP_GATE);
}

qm_status translate_scale(translation *t, const host_tensor *node) {
    qm_tensor x;
    qm_tensor out;
    QM_TRY(check_known(node, 1, 1));
    QM_TRY(view_operands(t, node, 1, &x, &out));
    QM_TRY(float_option(node, 0) == 0 ? refuse("its factor is zero") : QM_OK);
    return emit_op(
        t, (qm_op){.kind = QM_OP_GATE, .out = &out, .in = {&x}, .scale = float_option(node, 0)});
}

static qm_status find_activation(const host_tensor *node, qm_activation *activation) {
    static const struct {
        const char *name;
        qm_activation activation;
    } known[] = {
        {"SILU", QM_ACTIVATION_SILU},          {"SWIGLU", QM_ACTIVATION_SILU},
        {"GELU", QM_ACTIVATION_GELU},          {"GEGLU", QM_ACTIVATION_GELU},
        {"SIGMOID", QM_ACTIVATION_SIGMOID},    {"SOFTPLUS", QM_ACTIVATION_SOFTPLUS},
        {"SWIGLU_OAI", QM_ACTIVATION_GPT_OSS},
    };
    for (size_t i = 0; i < QM_COUNT(known); i++) {
        if (strcmp(ggml.op_desc(node), known[i].name) == 0) {
            *activation = known[i].activation;
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED, "qmill has no %s", ggml.op_desc(node));
}

qm_status translate_activation(translation *t, const host_tensor *node) {
    qm_tensor x;
    qm_tensor out;
    qm_op op = {.kind = QM_OP_GATE, .out = &out, .in = {&x}};
    QM_TRY(find_activation(node, &op.activation));
    QM_TRY(check_known(node, 1, 1));
    QM_TRY(view_operands(t, node, 1, &x, &out));
    return emit_op(t, op);
}

/* Without a second input, each row of the first holds the gates and the ups. */
qm_status translate_gated_unit(translation *t, const host_tensor *node) {
    enum { KIND, SWAPPED, ALPHA, LIMIT, OPTIONS };
    qm_tensor in[2];
    qm_tensor out;
    qm_op op = {.kind = QM_OP_GATE, .out = &out, .in = {&in[0], &in[1]}};
    QM_TRY(find_activation(node, &op.activation));
    const bool is_clamped = op.activation == QM_ACTIVATION_GPT_OSS;
    QM_TRY(check_known(node, 2, is_clamped ? OPTIONS : ALPHA));
    if (is_clamped && (float_option(node, ALPHA) != 1.702F || float_option(node, LIMIT) != 7)) {
        return refuse("its constants are not those of gpt-oss");
    }
    QM_TRY(view_operands(t, node, node->src[1] ? 2 : 1, in, &out));
    if (node->src[1] == NULL) {
        in[0].shape[0] = out.shape[0];
        in[1] = in[0];
        in[node->op_params[SWAPPED] == 0].offset += out.shape[0] * sizeof(float);
    }
    return emit_op(t, op);
}
