/* A thread dequantizes one piece of a row, or one element of a float type. */
FUNCTION void get_rows(const operation *op) {
    const qm_gpu_operand *table = &op->args->in[QM_GET_ROWS_TABLE];
    const place at = find_place(table->shape[0] / DEQUANTIZED, op->args->out.shape[1]);
    if (!at.exists) {
        return;
    }
    const int id = index_row(op, QM_GET_ROWS_IDS, 0)[at.row];
    if (check_index(op, QM_INDEX_ROW, id, table->shape[1])) {
        float values[DEQUANTIZED];
        dequantize(find_row(op, 0, (uint)id), at.item, values);
        GLOBAL float *out = output_row(op, at.row) + at.item * DEQUANTIZED;
        UNROLLED
        for (uint i = 0; i < DEQUANTIZED; i++) {
            out[i] = values[i];
        }
    }
}
