/* A product with too few tiles to fill the device is also split along its depth. Each split leaves
 * its sums in the workspace, and they are added in order, so the result repeats. */

FUNCTION GLOBAL float *partial_row(const operation *op, uint token, uint split) {
    const ulong index = (ulong)token * op->args->splits + split;
    return (GLOBAL float *)(op->workspace + op->args->records_at) + index * op->args->out.shape[0];
}

FUNCTION void add_splits(const operation *op) {
    const place at = output_place(op);
    if (!at.exists) {
        return;
    }
    float sum = 0;
    UNROLLED_BY_4
    for (uint split = 0; split < op->args->splits; split++) {
        sum += partial_row(op, at.row, split)[at.item];
    }
    output_row(op, at.row)[at.item] = sum;
}
