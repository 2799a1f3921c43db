/* What every kernel starts from. */
typedef struct operation {
    GLOBAL uchar *out;
    GLOBAL const uchar *in[QM_GPU_INPUTS];
    GLOBAL uchar *workspace;
    GLOBAL qm_gpu_fault *faults;
    const qm_gpu_arguments *args;
#if IS_MODELLED
    LOCAL uint *registers; /* MODELLED_REGISTERS for each thread */
#endif
} operation;

FUNCTION uint lesser(uint a, uint b) {
    return a < b ? a : b;
}

FUNCTION uint greater(uint a, uint b) {
    return a > b ? a : b;
}

FUNCTION uint div_up(uint value, uint step) {
    return (value + step - 1) / step;
}

/* By words, since whole quads would go through scratch memory on AMD. It is still one load. */
FUNCTION uint_quad load_quad(GLOBAL const uint_quad *at) {
    const uint_quad loaded = {{at->words[0], at->words[1], at->words[2], at->words[3]}};
    return loaded;
}

/* The bits of the nearest float that BF16 can hold. A NaN may become any number. */
FUNCTION uint round_to_bfloat(float value) {
    return (as_uint(value) + 0x8000U) & 0xFFFF0000U;
}

FUNCTION uint row_count(const qm_gpu_operand *operand) {
    return operand->shape[1] * operand->shape[2] * operand->shape[3];
}

/* The offset of a row, counting through dimensions 1 to 3. */
FUNCTION ulong row_offset(const qm_gpu_operand *operand, uint row) {
    if (row < operand->shape[1]) {
        return row * operand->stride[1];
    }
    const uint slice = row / operand->shape[1];
    return row % operand->shape[1] * operand->stride[1] +
           slice % operand->shape[2] * operand->stride[2] +
           slice / operand->shape[2] * operand->stride[3];
}

FUNCTION GLOBAL const float *input_row(const operation *op, uint input, uint row) {
    return (GLOBAL const float *)(op->in[input] + row_offset(&op->args->in[input], row));
}

FUNCTION GLOBAL const int *index_row(const operation *op, uint input, uint row) {
    return (GLOBAL const int *)input_row(op, input, row);
}

FUNCTION GLOBAL float *output_row(const operation *op, uint row) {
    return (GLOBAL float *)(op->out + row_offset(&op->args->out, row));
}

/* This thread's share, when each takes one item of a row. */
typedef struct place {
    bool exists;
    uint row;
    uint item;
} place;

FUNCTION place find_place(uint items_per_row, uint rows) {
    const uint index = group_index() * THREADS + thread_index();
    const place at = {index / items_per_row < rows, index / items_per_row, index % items_per_row};
    return at;
}

FUNCTION place output_place(const operation *op) {
    return find_place(op->args->out.shape[0], row_count(&op->args->out));
}

/* cap * tanh(x / cap) */
FUNCTION float cap_softly(float x, float cap) {
    return cap - 2 * cap / (1 + exp(x * (2 / cap)));
}

/* Whether an index is below `count`. If not, the op fails. */
FUNCTION bool check_index(const operation *op, qm_index_kind kind, int index, uint count) {
    if ((uint)index < count) {
        return true;
    }
    if (set_if_zero(&op->faults->step, op->args->step) == 0) {
        op->faults->kind = kind;
        op->faults->index = (uint)index;
        op->faults->count = count;
    }
    return false;
}

#if defined(ROTATION_SIGNS)
FUNCTION float rotation_sign(uint i) {
    return (ROTATION_SIGNS >> i) & 1 ? -1.0F : 1.0F;
}

/* The Hadamard transform of a piece, with the roundings that the format prescribes. */
FUNCTION void hadamard(float *values) {
    UNROLLED
    for (uint stage = 0; stage < 5; stage++) {
        UNROLLED
        for (uint i = 0; i < PIECE; i++) {
            const uint partner = i ^ (1U << stage);
            if (i < partner) {
                const float lower = values[i];
                values[i] = lower + values[partner];
                values[partner] = lower - values[partner];
            }
        }
    }
}
#endif
