/* A work-group of a product multiplies ROWS rows of one matrix by a batch of up to TOKENS tokens.
 * This is all that differs between matmul and matmul_id. A token is named by its row of the output.
 * Neighbouring work-groups take the same rows, so that the weights leave memory once. */
typedef struct batch {
    ulong matrix; /* its offset */
    uint first_row;
    uint first_token; /* with grouped experts, a place in the list that group_by_expert() made */
    uint count;       /* may be 0 */
    uint split;       /* of the depth */
} batch;

FUNCTION batch find_plain_batch(const operation *op, uint number) {
    const qm_gpu_operand *w = &op->args->in[QM_MATMUL_WEIGHTS];
    const qm_gpu_operand *x = &op->args->in[QM_MATMUL_X];
    const uint batches_per_slice = div_up(x->shape[1], TOKENS);
    batch found = {0, 0, number * TOKENS, 0};
    if (number >= batches_per_slice) {
        const uint slice = number / batches_per_slice;
        number %= batches_per_slice;
        found.first_token = slice * x->shape[1] + number * TOKENS;
        found.matrix = slice % x->shape[2] / (x->shape[2] / w->shape[2]) * w->stride[2] +
                       slice / x->shape[2] / (x->shape[3] / w->shape[3]) * w->stride[3];
    }
    found.count = lesser(TOKENS, x->shape[1] - number * TOKENS);
    return found;
}

FUNCTION GLOBAL const uint *grouped_batches(const operation *op) {
    return (GLOBAL const uint *)(op->workspace + op->args->batches_at);
}

FUNCTION batch find_expert_batch(const operation *op, uint number) {
    const qm_gpu_operand *experts = &op->args->in[QM_MATMUL_WEIGHTS];
    batch found = {0, 0, number * TOKENS, 0};
    if (TOKENS == 1) {
        const uint used = op->args->out.shape[1];
        const int expert = index_row(op, QM_MATMUL_IDS, number / used)[number % used];
        found.count = check_index(op, QM_INDEX_EXPERT, expert, experts->shape[2]) ? 1 : 0;
        found.matrix = found.count * (uint)expert * experts->stride[2];
    } else {
        found.matrix = grouped_batches(op)[2 * number] * experts->stride[2];
        found.count = grouped_batches(op)[2 * number + 1];
    }
    return found;
}

FUNCTION batch find_batch(const operation *op) {
    const uint number = group_index() % op->args->batches;
    batch found =
        op->args->has_experts ? find_expert_batch(op, number) : find_plain_batch(op, number);
    found.first_row = group_index() / (op->args->batches * op->args->splits) * ROWS;
    found.split = group_index() / op->args->batches % op->args->splits;
    return found;
}

/* Past the end of the batch this gives some valid token, so that loads need no guard. */
FUNCTION uint token_of(const operation *op, batch b, uint i) {
    if (b.count == 0) {
        return 0;
    }
    const uint token = b.first_token + lesser(i, b.count - 1);
    const bool grouped = TOKENS > 1 && op->args->has_experts;
    return grouped ? grouped_batches(op)[2 * op->args->batches + token] : token;
}

/* The row of x that a token reads. */
FUNCTION uint input_of(const operation *op, uint token) {
    const uint used = op->args->out.shape[1];
    const uint inputs = op->args->in[QM_MATMUL_X].shape[1];
    return used == inputs ? token : token / used * inputs + token % used % inputs;
}

/* Likewise, rows past the end of the matrix repeat its last. */
FUNCTION weights row_of(const operation *op, batch b, uint i) {
    return find_row(op, b.matrix, lesser(b.first_row + i, op->args->out.shape[0] - 1));
}

FUNCTION void store_product(const operation *op, batch b, uint row, uint token, float value) {
    if (token >= b.count || b.first_row + row >= op->args->out.shape[0]) {
        return;
    }
    row += b.first_row;
    token = token_of(op, b, token);
    output_row(op, token)[row] = value;
    if (op->args->adds) {
        const uint addend_row = row_count(&op->args->in[QM_GPU_ADDEND]) == 1 ? 0 : token;
        const float addend = input_row(op, QM_GPU_ADDEND, addend_row)[row];
        ((GLOBAL float *)input_row(op, QM_GPU_SUM, token))[row] = addend + value;
    }
}

#if defined(IS_INTEGER_PRODUCT)
/* A row of what quantize() left in the workspace. */
typedef struct quantized_row {
    GLOBAL const uint_quad *codes;
    GLOBAL const piece_scale *scales;
} quantized_row;

/* A piece's number fits 32 bits, since quantize() has a thread for each. */
FUNCTION uint first_piece_of(const operation *op, batch b, uint i) {
    return input_of(op, token_of(op, b, i)) * op->args->pieces;
}

FUNCTION quantized_row activations_from(const operation *op, ulong first) {
    const quantized_row found = {
        (GLOBAL const uint_quad *)op->workspace + 2 * first,
        (GLOBAL const piece_scale *)(op->workspace + op->args->scales_at) + first,
    };
    return found;
}

/* The sum that goes with the offset of a group of weights. */
FUNCTION float group_sum(const piece_scale *x, uint group) {
    return GROUPS == 1 ? x->sum : x->half_sums[group];
}

/* Where the activations are padding, any weights will do. A row of large blocks has no padding. */
FUNCTION stored_piece fetch_padded(const operation *op, weights row, uint first, uint later) {
    const uint last = op->args->in[QM_MATMUL_WEIGHTS].shape[0] / PIECE - 1;
    return BLOCK_PIECES == QM_GPU_PADDING ? fetch_piece(row, first, later)
                                          : fetch_piece(row, lesser(first + later, last), 0);
}

#if defined(HAS_EARLY_LAUNCH)
/* Asks for the start of each of the work-group's panels. Experts are not known yet. */
FUNCTION void prefetch_weights(const operation *op) {
    const qm_gpu_arguments *args = op->args;
    const uint sharers = args->batches * args->splits;
    const uint row = group_index() / sharers * ROWS + thread_index() * LANES;
    if (LANES > 1 && thread_index() < ROWS / LANES && row < args->out.shape[0] &&
        !args->has_experts && group_index() % sharers == 0) {
        const uint bytes = lesser((uint)args->in[QM_MATMUL_WEIGHTS].stride[1], PREFETCHED_BYTES);
        GLOBAL const uchar *panel = find_row(op, 0, row).bytes;
        if (bytes >= 16 && (ulong)panel % 16 == 0) {
            prefetch_bytes(panel, bytes / 16 * 16);
        }
    }
}
#endif
#endif
