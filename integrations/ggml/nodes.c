#include "nodes.h"

#include "format/half.h"

#include <math.h>
#include <string.h>

enum { OUT = QM_OP_INPUTS, OPERANDS };

/* A node as an op whose tensors have no buffers yet. */
typedef struct translation {
    qm_op op;
    qm_tensor tensors[OPERANDS];
    const host_tensor *sources[OPERANDS];
} translation;

bool node_is_product(const host_tensor *node) {
    return host_op_is(node, "MUL_MAT") || host_op_is(node, "MUL_MAT_ID");
}

bool node_is_attention(const host_tensor *node) {
    return host_op_is(node, "FLASH_ATTN_EXT");
}

static const char *add_operand(translation *t, size_t index, const host_tensor *source) {
    qm_tensor *tensor = &t->tensors[index];
    if (!host_type_of(source, &tensor->type)) {
        return "qmill does not know one of its types";
    }
    if (source->nb[0] != ggml.type_size(source->type)) {
        return "the elements of a row are not adjacent";
    }
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        tensor->shape[d] = (uint64_t)source->ne[d];
        tensor->stride[d] = source->nb[d];
    }
    t->sources[index] = source;
    *(index == OUT ? &t->op.out : &t->op.in[index]) = tensor;
    return NULL;
}

static float option_of(const host_tensor *node, size_t index) {
    return qm_float_from_bits((uint32_t)node->op_params[index]);
}

static const char *finish_attention(const host_tensor *node, translation *t) {
    enum { SCALE, SLOPE, SOFT_CAP };
    const host_tensor *mask = node->src[NODE_MASK];
    if (option_of(node, SCALE) == 0 || option_of(node, SLOPE) != 0 ||
        option_of(node, SOFT_CAP) != 0) {
        return "it has ALiBi or a soft cap";
    }
    if (node->ne[3] != 1 || (mask != NULL && mask->ne[2] * mask->ne[3] != 1)) {
        return "it has several sequences, or a mask for each head";
    }
    const qm_tensor *keys = &t->tensors[NODE_KEYS];
    const qm_tensor *values = &t->tensors[NODE_VALUES];
    if (keys->type != QM_TYPE_F16 || values->type != QM_TYPE_F16 ||
        keys->shape[0] != values->shape[0]) {
        return "its keys and values are not both f16, and of one size";
    }
    /* ggml's queries are [size, tokens, heads]. */
    const host_tensor *queries = node->src[NODE_QUERIES];
    t->tensors[NODE_QUERIES].shape[1] = (uint64_t)queries->ne[2];
    t->tensors[NODE_QUERIES].stride[1] = queries->nb[2];
    t->tensors[NODE_QUERIES].shape[2] = (uint64_t)queries->ne[1];
    t->tensors[NODE_QUERIES].stride[2] = queries->nb[1];
    t->tensors[NODE_MASK] = qm_tensor_view(NULL, 0, QM_TYPE_I32, (uint64_t)queries->ne[1], 1, 1);
    t->op.in[NODE_MASK] = &t->tensors[NODE_MASK];
    t->op.scale = option_of(node, SCALE);
    return NULL;
}

static const char *translate(const host_tensor *node, translation *t) {
    *t = (translation){.op = {.size = sizeof t->op, .kind = QM_OP_MATMUL, .label = node->name}};
    if (!host_op_is(node, "MUL_MAT")) {
        t->op.kind = node_is_attention(node) ? QM_OP_ATTENTION : QM_OP_MATMUL_ID;
    }
    const size_t inputs = t->op.kind == QM_OP_MATMUL ? 2 : 3;
    for (size_t i = t->op.kind == QM_OP_ATTENTION ? NODE_MASK + 1 : inputs; i < GGML_MAX_SRC; i++) {
        if (node->src[i] != NULL) {
            return "it has a further input, such as sinks";
        }
    }
    const char *refusal = add_operand(t, OUT, node);
    for (size_t i = 0; refusal == NULL && i < inputs; i++) {
        refusal = add_operand(t, i, node->src[i]);
    }
    return refusal == NULL && t->op.kind == QM_OP_ATTENTION ? finish_attention(node, t) : refusal;
}

const char *node_refusal(const host_tensor *node) {
    translation t;
    const char *refusal = translate(node, &t);
    if (refusal != NULL) {
        return refusal;
    }
    qm_plan plan = {.size = sizeof plan};
    if (qm_op_explain(plugin_cpu, &t.op, &plan) != QM_OK) {
        return qm_last_error();
    }
    /* A fallback with nothing rejected is the generic kernel, which ggml's own would beat. */
    if (plan.fallback && plan.rejection_count == 0) {
        qm_fail(QM_ERR_UNSUPPORTED, "qmill has no fast kernel for %s",
                qm_type_name(t.tensors[0].type));
        return qm_last_error();
    }
    return NULL;
}

static bool is_computed_before(host_graph *graph, int index, const host_tensor *tensor) {
    const host_tensor *owner = tensor->view_src ? tensor->view_src : tensor;
    while (index-- > 0) {
        const host_tensor *node = ggml.graph_node(graph, index);
        if (node->op != GGML_OP_NONE &&
            (node == tensor || node == owner || node->view_src == owner)) {
            return true;
        }
    }
    return false;
}

/* The mask's values as they are now. llama.cpp fills in an F32 mask, and the graph casts it. */
static const host_tensor *readable_mask(host_graph *graph, int index, const host_tensor *mask) {
    if (!is_computed_before(graph, index, mask)) {
        return mask;
    }
    const host_tensor *source = host_op_is(mask, "CPY") ? mask->src[0] : NULL;
    const bool usable = source != NULL && memcmp(source->ne, mask->ne, sizeof mask->ne) == 0 &&
                        !is_computed_before(graph, index, source);
    return usable ? source : NULL;
}

static float mask_value(qm_type type, const uint8_t *row, int64_t position) {
    return type == QM_TYPE_F32 ? ((const float *)row)[position]
                               : qm_half_to_float(((const uint16_t *)row)[position]);
}

/* If a row is zeros and then only minus infinity, returns the index of the last zero; otherwise -1.
 * memcmp() finds a run constant by comparing it with itself, shifted by one element. */
static int32_t last_visible(qm_type type, const uint8_t *row, int64_t count) {
    const size_t width = type == QM_TYPE_F32 ? sizeof(float) : sizeof(uint16_t);
    int64_t visible = 0;
    for (int64_t hidden = count; visible < hidden;) {
        const int64_t middle = (visible + hidden) / 2;
        if (mask_value(type, row, middle) == -INFINITY) {
            hidden = middle;
        } else {
            visible = middle + 1;
        }
    }
    const uint8_t *rest = row + visible * width;
    const bool causal =
        visible > 0 && mask_value(type, row, 0) == 0 &&
        memcmp(row, row + width, (visible - 1) * width) == 0 &&
        (visible == count || memcmp(rest, rest + width, (count - visible - 1) * width) == 0);
    return causal ? (int32_t)visible - 1 : -1;
}

bool node_find_positions(host_graph *graph, int index, int32_t *positions) {
    const host_tensor *node = ggml.graph_node(graph, index);
    const int64_t count = node->src[NODE_KEYS]->ne[1];
    const host_tensor *mask =
        node->src[NODE_MASK] ? readable_mask(graph, index, node->src[NODE_MASK]) : NULL;
    qm_type type = QM_TYPE_F32;
    if (node->src[NODE_MASK] != NULL &&
        (mask == NULL || !host_type_of(mask, &type) || type > QM_TYPE_F16 ||
         mask->nb[0] != ggml.type_size(mask->type))) {
        return false;
    }
    for (int64_t token = 0; token < node->src[NODE_QUERIES]->ne[1]; token++) {
        positions[token] =
            mask ? last_visible(type, (const uint8_t *)mask->data + token * mask->nb[1], count)
                 : (int32_t)count - 1;
        if (positions[token] < 0) {
            return false;
        }
    }
    return true;
}

static qm_status wrap_operands(translation *t, const int32_t *positions,
                               qm_buffer *wrapped[OPERANDS]) {
    for (size_t i = 0; i < OPERANDS; i++) {
        const host_tensor *source = t->sources[i];
        const qm_tensor *weights = packed_weights_of(source);
        if (weights != NULL) {
            t->tensors[i] = *weights;
            continue;
        }
        if (source != NULL) {
            QM_TRY(qm_buffer_wrap(plugin_cpu, source->data, ggml.nbytes(source), &wrapped[i]));
        } else if (i == NODE_MASK && positions != NULL) {
            QM_TRY(qm_buffer_wrap(plugin_cpu, (void *)positions, t->tensors[i].stride[1],
                                  &wrapped[i]));
        }
        t->tensors[i].buffer = wrapped[i];
    }
    return QM_OK;
}

qm_status node_prepare(const host_tensor *node, const int32_t *positions, uint32_t threads,
                       void *scratch, size_t scratch_bytes, qm_job **job) {
    translation t;
    qm_buffer *wrapped[OPERANDS] = {0};
    translate(node, &t);
    qm_status status = wrap_operands(&t, positions, wrapped);
    if (status == QM_OK) {
        status = qm_op_prepare(plugin_cpu, &t.op, threads, scratch, scratch_bytes, job);
    }
    for (size_t i = 0; i < OPERANDS; i++) {
        qm_buffer_release(wrapped[i]);
    }
    return status;
}
