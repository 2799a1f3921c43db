#include "op/def.h"
#include "op/packing.h"

static qm_cost cost(const qm_bound_op *bound) {
    const qm_op_desc *op = bound->desc;
    const uint64_t row_bytes = qm_operand_row_bytes(&op->in[QM_GET_ROWS_TABLE]);
    return (qm_cost){.bytes = qm_operand_rows(&op->out) * row_bytes +
                              qm_operand_bytes(&op->in[QM_GET_ROWS_IDS]) +
                              qm_operand_bytes(&op->out)};
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const qm_operand *table = &op->desc->in[QM_GET_ROWS_TABLE];
    const size_t id = qm_reference_index(op, QM_GET_ROWS_IDS, at.i1, 0);
    for (size_t first = 0; first < table->shape[0]; first += QM_MAX_BLOCK_SIZE) {
        const size_t count = qm_min(QM_MAX_BLOCK_SIZE, table->shape[0] - first);
        float values[QM_MAX_BLOCK_SIZE];
        qm_dequantize_weights(table, op->in[QM_GET_ROWS_TABLE], id, first, count, values);
        for (size_t i = 0; i < count; i++) {
            out[first + i].value = values[i];
        }
    }
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    const size_t tokens = size.rows * size.slices;
    const size_t rows = qm_max(37, tokens);
    cases[0] = (qm_case){
        .in[QM_GET_ROWS_TABLE] = qm_case_tensor(size.weight_type, size.length, rows, 1),
        .in[QM_GET_ROWS_IDS] = qm_case_indices(tokens, 1, QM_CASE_RISING_INDEX, rows),
        .out = qm_case_floats(size.length, tokens, 1),
    };
    cases[0].in[QM_GET_ROWS_TABLE].pattern = size.pattern;
    return 1;
}

const qm_op_def qm_get_rows_def = {
    .name = "get_rows",
    .in[QM_GET_ROWS_TABLE] = {"table", QM_WEIGHT_TYPES, "KR"},
    .in[QM_GET_ROWS_IDS] = {"ids", QM_TYPE_I32, "T", .is_index = true},
    .out = {"out", QM_TYPE_F32, "KT"},
    .cost = cost,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {288, 1, 3},
};
