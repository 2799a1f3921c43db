#include "op/op.h"

#include "op/def.h"
#include "op/packing.h"

const char *qm_op_name(qm_op_kind kind) {
    return (uint32_t)kind < QM_OP_KINDS ? qm_op_defs[kind]->name : NULL;
}

qm_op_desc qm_op_desc_of(const qm_op *op) {
    return (qm_op_desc){
        .kind = op->kind,
        .rope_style = op->rope_style,
        .activation = op->activation,
        .epsilon = op->epsilon,
        .scale = op->scale != 0 ? op->scale : 1,
        .soft_cap = op->soft_cap,
        .tile = op->tile,
    };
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
    qm_bound_op bound = {.desc = op};
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        bound.operands[i] = address_of(&op->operands[i], regions);
    }
    return bound;
}

size_t qm_operand_row_bytes(const qm_operand *operand) {
    const qm_format *format = qm_format_of(operand->type);
    return operand->shape[0] / format->block_size * format->block_bytes;
}

uint64_t qm_operand_bytes(const qm_operand *operand) {
    return operand->present ? qm_operand_row_bytes(operand) * qm_operand_rows(operand) : 0;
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

qm_status qm_index_error(qm_index_kind kind, int32_t index, size_t count) {
    static const char *const names[QM_INDEX_KINDS] = {
        [QM_INDEX_ROW] = "row",           [QM_INDEX_EXPERT] = "expert id",
        [QM_INDEX_POSITION] = "position", [QM_INDEX_FIRST_POSITION] = "first position",
        [QM_INDEX_SEQUENCE] = "sequence", [QM_INDEX_PAGE] = "page",
        [QM_INDEX_SLOT] = "slot",
    };
    return QM_FAIL(QM_ERR_ARGUMENT, "%s %d is out of range: there are %zu", names[kind], index,
                   count);
}

size_t qm_op_batch(const qm_op_desc *op) {
    const size_t rows = qm_operand_rows(&op->out);
    if (!qm_op_is_matmul(op->kind)) {
        return rows;
    }
    const qm_operand *weights = &op->in[QM_MATMUL_WEIGHTS];
    return qm_div_up(rows, qm_max(1, weights->shape[2] * weights->shape[3]));
}

qm_cost qm_op_cost(const qm_bound_op *op) {
    const qm_op_def *def = qm_op_def_of(op->desc);
    if (def->cost != NULL) {
        return def->cost(op);
    }
    qm_cost cost = {0};
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        cost.bytes += qm_operand_bytes(&op->desc->operands[i]);
    }
    return cost;
}

static bool writes_operand_of(const qm_op_desc *writer, const qm_op_desc *other,
                              const qm_region *regions) {
    for (size_t written = 0; written < QM_OP_OPERANDS; written++) {
        for (size_t i = 0; qm_op_writes(writer, written) && i < QM_OP_OPERANDS; i++) {
            if (qm_operands_overlap(&writer->operands[written], &other->operands[i], regions)) {
                return true;
            }
        }
    }
    return false;
}

bool qm_ops_conflict(const qm_op_desc *a, const qm_op_desc *b, const qm_region *regions) {
    return writes_operand_of(a, b, regions) || writes_operand_of(b, a, regions);
}
