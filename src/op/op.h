/* Ops as plain data: fixed-width fields, with memory named by buffer and offset. */
#ifndef QM_OP_OP_H
#define QM_OP_OP_H

#include "base/common.h"
#include "format/format.h"
#include "op/grid.h"
#include "op/kinds.h"
#include "op/operands.h"

/* An op's operands are its inputs, and then its output. */
enum { QM_OUT = QM_OP_INPUTS, QM_OP_OPERANDS };

typedef struct qm_operand {
    uint64_t offset;
    uint64_t shape[QM_MAX_DIMS];
    uint64_t stride[QM_MAX_DIMS];
    uint32_t buffer; /* an index into the program's buffers */
    qm_type type;
    uint32_t lanes; /* of packed weights (see packing.h); 0 for plain rows */
    uint32_t present;
} qm_operand;

typedef struct qm_op_desc {
    uint32_t kind;
    uint32_t rope_style;
    uint32_t activation;
    float epsilon;
    float scale;
    float soft_cap;
    qm_tile tile;
    union {
        struct {
            qm_operand in[QM_OP_INPUTS];
            qm_operand out;
        };
        qm_operand operands[QM_OP_OPERANDS];
    };
    uint32_t is_grid; /* the task is a compiled kernel, and has no operands */
    uint32_t argument_bytes;
    union {
        _Alignas(16) uint8_t arguments[QM_TASK_MAX_ARGUMENT_BYTES];
        qm_grid grid;
    };
} qm_op_desc;

/* An op with the addresses of its operands on the device that runs it. */
typedef struct qm_bound_op {
    const qm_op_desc *desc;
    union {
        struct {
            const uint8_t *in[QM_OP_INPUTS];
            uint8_t *out;
        };
        uint8_t *operands[QM_OP_OPERANDS];
    };
} qm_bound_op;

/* A buffer, as validation and binding see it. */
typedef struct qm_region {
    uint8_t *address; /* on the device */
    size_t bytes;
    bool read_only;
} qm_region;

/* An op's kind and parameters, without its operands or its task. */
qm_op_desc qm_op_desc_of(const qm_op *op);

/* All of a tensor but its buffer. */
qm_operand qm_operand_of(const qm_tensor *tensor);

qm_bound_op qm_op_bind(const qm_op_desc *op, const qm_region *regions);

static inline bool qm_op_is_matmul(uint32_t kind) {
    return kind == QM_OP_MATMUL || kind == QM_OP_MATMUL_ID;
}

static inline size_t qm_operand_rows(const qm_operand *operand) {
    return operand->shape[1] * operand->shape[2] * operand->shape[3];
}

static inline size_t qm_operand_elements(const qm_operand *operand) {
    return operand->shape[0] * qm_operand_rows(operand);
}

static inline bool qm_operands_have_same_rows(const qm_operand *a, const qm_operand *b) {
    return a->shape[1] == b->shape[1] && a->shape[2] == b->shape[2] && a->shape[3] == b->shape[3];
}

size_t qm_operand_row_bytes(const qm_operand *operand);

/* The bytes of its rows, without the gaps between them; 0 if it is not present. */
uint64_t qm_operand_bytes(const qm_operand *operand);

/* The bytes from the first element to the end of the last; SIZE_MAX if that overflows. */
size_t qm_operand_span(const qm_operand *operand);

/* Whether every row starts at a multiple of `alignment`, a power of two. */
bool qm_operand_is_aligned(const qm_operand *operand, size_t alignment);

/* Whether two valid operands' spans have a byte in common. */
bool qm_operands_overlap(const qm_operand *a, const qm_operand *b, const qm_region *regions);
bool qm_operands_equal(const qm_operand *a, const qm_operand *b);

static inline size_t qm_operand_at(const qm_operand *operand, size_t i1, size_t i2, size_t i3) {
    return i1 * operand->stride[1] + i2 * operand->stride[2] + i3 * operand->stride[3];
}

/* The offset of a row, counting through dimensions 1 to 3. */
static inline size_t qm_operand_row(const qm_operand *operand, size_t row) {
    if (row == 0 || row < operand->shape[1]) {
        return row * operand->stride[1];
    }
    const size_t slice = row / operand->shape[1];
    return qm_operand_at(operand, row % operand->shape[1], slice % operand->shape[2],
                         slice / operand->shape[2]);
}

/* Fails with a message that names the index. */
qm_status qm_index_error(qm_index_kind kind, int32_t index, size_t count);

/* Checks an index that came from an I32 operand. */
static inline qm_status qm_check_index(qm_index_kind kind, int32_t index, size_t count) {
    if (index < 0 || (size_t)index >= count) {
        qm_index_error(kind, index, count);
        return QM_ERR_ARGUMENT;
    }
    return QM_OK;
}

/* The tokens that an op's kernel is chosen by: for a matmul, those that share a weight matrix. */
size_t qm_op_batch(const qm_op_desc *op);

/* The least that an op must move and do. */
typedef struct qm_cost {
    uint64_t bytes;
    uint64_t multiply_adds;
} qm_cost;

/* The cost may depend on indices, such as attention's positions. Where their address is NULL, it
 * is the greatest that they could make it. */
qm_cost qm_op_cost(const qm_bound_op *op);

/* Whether either op writes memory that the other uses. */
bool qm_ops_conflict(const qm_op_desc *a, const qm_op_desc *b, const qm_region *regions);

#endif
