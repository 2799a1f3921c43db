/* Joins the splits of attention. Only those that had one of the query's chunks left a record. */
FUNCTION void merge_attention(const operation *op) {
    const qm_gpu_operand *out = &op->args->out;
    const uint size = out->shape[0];
    const place at = find_place(size, row_count(out));
    if (!at.exists) {
        return;
    }
    const visible own = find_visible(op, at.row / out->shape[1]);
    const uint first = own.first / CHUNK;
    const uint records = lesser(op->args->splits, div_up(own.end, CHUNK) - first);
    float peak = sink_of(op, at.row);
    float sum = 0;
    float total = 1;
    UNROLLED_BY_4
    for (uint i = 0; i < records; i++) {
        GLOBAL const float *record = split_record(op, at.row, (first + i) % op->args->splits);
        const float raised = fmax(peak, record[size + 1]);
        const float decay = exp(peak - raised);
        const float weight = exp(record[size + 1] - raised);
        sum = fma(weight, record[at.item], sum * decay);
        total = fma(weight, record[size], total * decay);
        peak = raised;
    }
    output_row(op, at.row)[at.item] = sum / total;
}
