#include "format/half.h"
#include "op/def.h"

static qm_cost cost(const qm_bound_op *bound) {
    const qm_operand *x = &bound->desc->in[QM_SET_ROWS_X];
    const uint64_t stored = qm_operand_rows(x) * qm_operand_row_bytes(&bound->desc->out);
    return (qm_cost){.bytes = qm_operand_bytes(x) + stored};
}

static qm_status check(const qm_op_desc *op) {
    return qm_require(op->out.shape[1] * op->out.shape[3] <= INT32_MAX, "out has too many slots");
}

/* A block may be off by half a step, and by what rounding its scale to F16 does to 127 steps. One
 * NaN takes the whole block with it. */
static void allow_for_q8_0(qm_exact *block) {
    double greatest = 0;
    for (size_t i = 0; i < QM_Q8_0_SIZE; i++) {
        greatest = __builtin_isnan(block[i].value) || fabs(block[i].value) > greatest
                       ? fabs(block[i].value)
                       : greatest;
    }
    for (size_t i = 0; i < QM_Q8_0_SIZE; i++) {
        block[i].value = __builtin_isnan(greatest) ? greatest : block[i].value;
        block[i].rounding = greatest / 127 * 0.501 + fmax(greatest * 0x1p-11, 127 * 0x1p-25);
    }
}

static void store(const qm_bound_op *op, size_t head, size_t token, qm_exact *out) {
    const qm_operand *cache = &op->desc->out;
    for (size_t i = 0; i < cache->shape[0]; i++) {
        const float x = (float)qm_reference_at(op, QM_SET_ROWS_X, i, head, token, 0);
        out[i].value = cache->type == QM_TYPE_F16 ? qm_half_to_float(qm_float_to_half(x)) : x;
    }
    for (size_t i = 0; cache->type == QM_TYPE_Q8_0 && i < cache->shape[0]; i += QM_Q8_0_SIZE) {
        allow_for_q8_0(out + i);
    }
}

/* A slot that no token goes to keeps what it had. */
static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const size_t slot = at.i3 * op->desc->out.shape[1] + at.i1;
    for (size_t i = 0; i < op->desc->out.shape[0]; i++) {
        out[i].value = qm_reference_beside(op, QM_OUT, i, at);
    }
    for (size_t token = 0; token < op->desc->in[QM_SET_ROWS_SLOTS].shape[0]; token++) {
        if (qm_reference_index(op, QM_SET_ROWS_SLOTS, token, 0) == slot) {
            store(op, at.i2, token, out);
        }
    }
}

static qm_case store_in(qm_case_size size, qm_type type, size_t pages, const char *name) {
    const size_t page_size = qm_div_up(size.slices + 3, pages);
    size.length = qm_round_up(size.length, qm_format_of(type)->block_size);
    qm_case c = {
        .in[QM_SET_ROWS_X] = qm_case_main_operand(size),
        .in[QM_SET_ROWS_SLOTS] =
            qm_case_indices(size.slices, 1, QM_CASE_RISING_INDEX, pages * page_size),
        .out = qm_case_tensor(type, size.length, page_size, size.rows),
        .name = name,
    };
    c.out.shape[3] = pages;
    return c;
}

static size_t make_cases(qm_case_size size, qm_case *cases) {
    cases[0] = store_in(size, QM_TYPE_F16, 3, "f16 in pages");
    cases[1] = store_in(size, QM_TYPE_F32, 1, "f32");
    cases[2] = store_in(size, QM_TYPE_Q8_0, 2, "q8_0 in pages");
    return 3;
}

const qm_op_def qm_set_rows_def = {
    .name = "set_rows",
    .in[QM_SET_ROWS_X] = {"x", QM_TYPE_F32, "KHT"},
    .in[QM_SET_ROWS_SLOTS] = {"slots", QM_TYPE_I32, "T", .is_index = true},
    .out = {"out", QM_CACHE_TYPES, "KPHN"},
    .check = check,
    .cost = cost,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(make_cases),
    .self_test_size = {72, 2, 3},
};
