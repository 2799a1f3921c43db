/* The launch that comes before a matmul_id of many tokens. */

FUNCTION int expert_of(const operation *op, uint token) {
    const uint used = op->args->out.shape[1];
    return index_row(op, QM_MATMUL_IDS, token / used)[token % used];
}

/* One work-group sorts the tokens of a matmul_id into batches of one expert each, so a crowded
 * expert gets as many work-groups as it needs. It writes an expert and a count for each batch, then
 * the batches' tokens. Their order varies from run to run, and no result depends on it. */
FUNCTION void group_by_expert(const operation *op) {
    const uint experts = op->args->in[QM_MATMUL_WEIGHTS].shape[2];
    const uint tokens = row_count(&op->args->out);
    const uint size = op->args->batch_tokens;
    GLOBAL uint *batches = (GLOBAL uint *)(op->workspace + op->args->batches_at);
    GLOBAL uint *list = batches + 2 * op->args->batches;
    GLOBAL uint *counters = list + op->args->batches * size; /* one more for the batches taken */

    for (uint i = thread_index(); i < 2 * op->args->batches; i += THREADS) {
        batches[i] = 0;
    }
    for (uint i = thread_index(); i <= experts; i += THREADS) {
        counters[i] = 0;
    }
    group_barrier();
    for (uint token = thread_index(); token < tokens; token += THREADS) {
        const int expert = expert_of(op, token);
        if (check_index(op, QM_INDEX_EXPERT, expert, experts)) {
            fetch_and_add(&counters[expert], 1);
        }
    }
    group_barrier();
    for (uint expert = thread_index(); expert < experts; expert += THREADS) {
        const uint count = counters[expert];
        const uint first = fetch_and_add(&counters[experts], div_up(count, size));
        for (uint i = 0; i * size < count; i++) {
            batches[2 * (first + i)] = expert;
            batches[2 * (first + i) + 1] = lesser(size, count - i * size);
        }
        counters[expert] = first * size;
    }
    group_barrier();
    for (uint token = thread_index(); token < tokens; token += THREADS) {
        const uint expert = (uint)expert_of(op, token);
        if (expert < experts) {
            list[fetch_and_add(&counters[expert], 1)] = token;
        }
    }
}
