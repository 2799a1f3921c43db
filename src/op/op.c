#include "op/op.h"

#include "op/packing.h"

const char *qm_op_name(qm_op_kind kind) {
    static const char *const names[QM_OP_KINDS] = {
        [QM_OP_MATMUL] = "matmul",
        [QM_OP_MATMUL_ID] = "matmul_id",
        [QM_OP_GET_ROWS] = "get_rows",
        [QM_OP_SET_ROWS] = "set_rows",
        [QM_OP_RMS_NORM] = "rms_norm",
        [QM_OP_ROPE] = "rope",
        [QM_OP_ATTENTION] = "attention",
        [QM_OP_SWIGLU] = "swiglu",
        [QM_OP_ADD] = "add",
        [QM_OP_ROUTE] = "route",
        [QM_OP_MIX_EXPERTS] = "mix_experts",
        [QM_OP_COPY] = "copy",
        [QM_OP_TASK] = "task",
    };
    return (uint32_t)kind < QM_OP_KINDS ? names[kind] : NULL;
}

qm_operand qm_operand_of(const qm_tensor *tensor) {
    qm_operand operand = {.offset = tensor->offset, .type = tensor->type, .present = true};
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        operand.shape[d] = tensor->shape[d];
        operand.stride[d] = tensor->stride[d];
    }
    return operand;
}

static uint8_t *address_of(const qm_operand *operand, const qm_region *regions) {
    uint8_t *base = operand->present ? regions[operand->buffer].address : NULL;
    return base ? base + operand->offset : NULL;
}

qm_bound_op qm_op_bind(const qm_op_desc *op, const qm_region *regions) {
    qm_bound_op bound = {.desc = op, .out = address_of(&op->out, regions)};
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        bound.in[i] = address_of(&op->in[i], regions);
    }
    return bound;
}

size_t qm_operand_row_bytes(const qm_operand *operand) {
    const qm_format *format = qm_format_of(operand->type);
    return operand->shape[0] / format->block_size * format->block_bytes;
}

size_t qm_operand_span(const qm_operand *operand) {
    if (qm_operand_elements(operand) == 0) {
        return 0;
    }
    if (operand->lanes != 0) {
        return qm_packing_of(operand).bytes;
    }
    size_t span = qm_operand_row_bytes(operand);
    for (size_t d = 1; d < QM_MAX_DIMS; d++) {
        size_t reach = 0;
        if (__builtin_mul_overflow(operand->shape[d] - 1, operand->stride[d], &reach) ||
            __builtin_add_overflow(span, reach, &span)) {
            return SIZE_MAX;
        }
    }
    return span;
}

bool qm_operand_is_aligned(const qm_operand *operand, size_t alignment) {
    uint64_t places = operand->offset;
    for (size_t d = 1; d < QM_MAX_DIMS; d++) {
        places |= operand->shape[d] > 1 ? operand->stride[d] : 0;
    }
    return places % alignment == 0;
}

bool qm_operands_overlap(const qm_operand *a, const qm_operand *b, const qm_region *regions) {
    if (!a->present || !b->present) {
        return false;
    }
    const uintptr_t a_start = (uintptr_t)address_of(a, regions);
    const uintptr_t b_start = (uintptr_t)address_of(b, regions);
    return qm_max(a_start, b_start) <
           qm_min(a_start + qm_operand_span(a), b_start + qm_operand_span(b));
}

bool qm_operands_equal(const qm_operand *a, const qm_operand *b) {
    bool equal = a->present == b->present && a->buffer == b->buffer && a->offset == b->offset &&
                 a->type == b->type && a->shape[0] == b->shape[0];
    for (size_t d = 1; d < QM_MAX_DIMS; d++) {
        equal &= a->shape[d] == b->shape[d] && (a->shape[d] == 1 || a->stride[d] == b->stride[d]);
    }
    return equal;
}

size_t qm_op_batch(const qm_op_desc *op) {
    const size_t rows = qm_operand_rows(&op->out);
    if (!qm_op_is_matmul(op->kind)) {
        return rows;
    }
    return qm_div_up(rows, qm_max(1, op->in[0].shape[2] * op->in[0].shape[3]));
}

static uint64_t bytes_of(const qm_operand *operand) {
    return operand->present ? qm_operand_row_bytes(operand) * qm_operand_rows(operand) : 0;
}

static qm_cost attention_cost(const qm_op_desc *op, const int32_t *positions) {
    const qm_operand *keys = &op->in[1];
    uint64_t seen = 0;
    uint64_t deepest = 0;
    for (size_t t = 0; t < op->out.shape[2]; t++) {
        const uint64_t depth = positions ? (uint64_t)positions[t] + 1 : keys->shape[1];
        seen += depth;
        deepest = qm_max(deepest, depth);
    }
    return (qm_cost){
        .bytes = 2 * (bytes_of(&op->out) + deepest * keys->shape[2] * qm_operand_row_bytes(keys)),
        .multiply_adds = 2 * seen * op->out.shape[0] * op->out.shape[1],
    };
}

qm_cost qm_op_cost(const qm_op_desc *op, const int32_t *positions) {
    const qm_operand *first = &op->in[0];
    const size_t out_rows = qm_operand_rows(&op->out);
    qm_cost cost = {.bytes = bytes_of(&op->out)};
    for (size_t i = 1; i < QM_OP_INPUTS; i++) {
        cost.bytes += bytes_of(&op->in[i]);
    }
    switch (op->kind) {
    case QM_OP_MATMUL:
    case QM_OP_MATMUL_ID:
        /* No more matrices are read than there are columns to read them for. */
        cost.bytes +=
            qm_min(bytes_of(first), out_rows * first->shape[1] * qm_operand_row_bytes(first));
        cost.multiply_adds = qm_operand_elements(&op->out) * first->shape[0];
        return cost;
    case QM_OP_ATTENTION:
        return attention_cost(op, positions);
    case QM_OP_GET_ROWS:
        cost.bytes += out_rows * qm_operand_row_bytes(first);
        return cost;
    case QM_OP_SET_ROWS:
        return (qm_cost){.bytes = bytes_of(first) + bytes_of(first) / 2};
    default:
        cost.bytes += bytes_of(first);
        return cost;
    }
}
