/* The ops in which each thread works alone. */

FUNCTION void add(const operation *op) {
    const place at = output_place(op);
    if (!at.exists) {
        return;
    }
    const qm_gpu_operand *ids = &op->args->in[QM_ADD_IDS];
    const uint b_rows = row_count(&op->args->in[QM_ADD_B]);
    uint b_row = b_rows == 1 ? 0 : at.row;
    if (ids->present) {
        b_row = (uint)index_row(op, QM_ADD_IDS, at.row / ids->shape[0])[at.row % ids->shape[0]];
        if (!check_index(op, QM_INDEX_ROW, (int)b_row, b_rows)) {
            return;
        }
    }
    output_row(op, at.row)[at.item] =
        input_row(op, QM_ADD_A, at.row)[at.item] + input_row(op, QM_ADD_B, b_row)[at.item];
}

/* The rows' length is in quads if they are aligned, and otherwise in bytes. */
FUNCTION void copy(const operation *op) {
    const place at = output_place(op);
    if (!at.exists) {
        return;
    }
    GLOBAL const uchar *from = op->in[QM_COPY_X] + row_offset(&op->args->in[QM_COPY_X], at.row);
    GLOBAL uchar *to = op->out + row_offset(&op->args->out, at.row);
    if (op->args->aligned) {
        ((GLOBAL uint_quad *)to)[at.item] = ((GLOBAL const uint_quad *)from)[at.item];
    } else {
        to[at.item] = from[at.item];
    }
}

/* A NaN gives the block a scale of NaN: as integers, NaNs are above all magnitudes. */
FUNCTION void store_q8_0(GLOBAL const float *x, GLOBAL uchar *block) {
    uint greatest = 0;
    for (uint i = 0; i < QM_Q8_0_SIZE; i++) {
        greatest = greater(greatest, as_uint(fabs(x[i])));
    }
    const float inverse = as_float(greatest) >= LEAST_ACTIVATION ? 127 / as_float(greatest) : 0;
    *(GLOBAL ushort *)block = float_to_half(as_float(greatest) / 127);
    for (uint i = 0; i < QM_Q8_0_SIZE; i++) {
        /* Adding 1.5 * 2^23 rounds to nearest even, and leaves the integer in the low bits. */
        block[QM_Q8_0_CODES_AT + i] = (uchar)as_uint(x[i] * inverse + 0x1.8p23F);
    }
}

/* A thread stores an element, or a block of Q8_0. */
FUNCTION void set_rows(const operation *op) {
    const qm_gpu_operand *x = &op->args->in[QM_SET_ROWS_X];
    const qm_gpu_operand *cache = &op->args->out;
    const uint taken = cache->type == QM_GPU_Q8_0 ? QM_Q8_0_SIZE : 1;
    const place at = find_place(x->shape[0] / taken, row_count(x));
    if (!at.exists) {
        return;
    }
    GLOBAL const float *values = input_row(op, QM_SET_ROWS_X, at.row) + at.item * taken;
    const float value = *values;
    const int slot = index_row(op, QM_SET_ROWS_SLOTS, 0)[at.row / x->shape[1]];
    if (!check_index(op, QM_INDEX_SLOT, slot, cache->shape[1] * cache->shape[3])) {
        return;
    }
    GLOBAL uchar *row = op->out + slot % cache->shape[1] * cache->stride[1] +
                        at.row % x->shape[1] * cache->stride[2] +
                        slot / cache->shape[1] * cache->stride[3];
    if (cache->type == QM_GPU_F16) {
        ((GLOBAL ushort *)row)[at.item] = float_to_half(value);
    } else if (cache->type == QM_GPU_F32) {
        ((GLOBAL float *)row)[at.item] = value;
    } else {
        store_q8_0(values, row + at.item * QM_Q8_0_BYTES);
    }
}

/* An angle as a fraction of a turn. 1 / 2pi is in two parts, since angles reach millions. */
FUNCTION float to_turns(float angle) {
    const float high = 0x1.45F306p-3F;
    const float low = 0x1.B9391p-28F;
    const float turns = angle * high;
    return (turns - rint(turns)) + fma(angle, low, fma(angle, high, -turns));
}

/* A thread turns a pair, or copies an element past the pairs. */
FUNCTION void rope(const operation *op) {
    const qm_gpu_operand *shape = &op->args->out;
    const uint pairs = op->args->in[QM_ROPE_FREQUENCIES].shape[0];
    const place at = find_place(shape->shape[0] - pairs, row_count(shape));
    if (!at.exists) {
        return;
    }
    GLOBAL const float *x = input_row(op, QM_ROPE_X, at.row);
    GLOBAL float *out = output_row(op, at.row);
    if (at.item >= pairs) {
        out[pairs + at.item] = x[pairs + at.item];
        return;
    }
    const int position = index_row(op, QM_ROPE_POSITIONS, 0)[at.row / shape->shape[1]];
    const float turns = to_turns((float)position * input_row(op, QM_ROPE_FREQUENCIES, 0)[at.item]);
    const float cosine = op->args->scale * cos_of_turns(turns);
    const float sine = op->args->scale * sin_of_turns(turns);
    const uint first = op->args->rope_halves ? at.item : 2 * at.item;
    const uint second = first + (op->args->rope_halves ? pairs : 1);
    const float a = x[first];
    const float b = x[second];
    out[first] = a * cosine - b * sine;
    out[second] = a * sine + b * cosine;
}

/* An expert's slot is the number of experts that beat it. A NaN counts as the lowest number, so
 * that every slot is filled. */
FUNCTION void route(const operation *op) {
    const uint experts = op->args->in[QM_ROUTE_LOGITS].shape[0];
    const place at = find_place(experts, op->args->out.shape[1]);
    if (!at.exists) {
        return;
    }
    GLOBAL const float *logits = input_row(op, QM_ROUTE_LOGITS, at.row);
    const float own = fmax(logits[at.item], LOWEST);
    uint slot = 0;
    for (uint other = 0; other < experts; other++) {
        const float rival = fmax(logits[other], LOWEST);
        slot += rival > own || (rival == own && other < at.item);
    }
    if (slot < op->args->out.shape[0]) {
        ((GLOBAL uint *)output_row(op, at.row))[slot] = at.item;
    }
}

FUNCTION void mix_experts(const operation *op) {
    const place at = output_place(op);
    if (!at.exists) {
        return;
    }
    const uint used = op->args->in[QM_MIX_IDS].shape[0];
    GLOBAL const float *logits = input_row(op, QM_MIX_LOGITS, at.row);
    GLOBAL const int *ids = index_row(op, QM_MIX_IDS, at.row);
    float peak = LOWEST;
    for (uint slot = 0; slot < used; slot++) {
        if (!check_index(op, QM_INDEX_EXPERT, ids[slot], op->args->in[QM_MIX_LOGITS].shape[0])) {
            return;
        }
        peak = fmax(peak, logits[ids[slot]]);
    }
    float sum = 0;
    float total = 0;
    for (uint slot = 0; slot < used; slot++) {
        const float weight = exp(logits[ids[slot]] - peak);
        sum = fma(weight, input_row(op, QM_MIX_X, at.row * used + slot)[at.item], sum);
        total += weight;
    }
    output_row(op, at.row)[at.item] = used > 0 ? sum / total : 0;
}

/* Ends a command that can fail: keeps its fault for the host, and clears the way for the next. */
FUNCTION void file_fault(const operation *op) {
    op->faults[op->args->slot] = op->faults[0];
    op->faults->step = 0;
}
