/* Products of float tiles on HMX, for Triton's dot. */
#include "backend/hexagon/dsp/hmx/pass.h"

/* `b` has `depth` rows of 32 outputs, `stride` vectors apart. */
static vi32 place_weights(const vi32 *b, size_t stride, size_t depth, vi32 *tiles) {
    vi32 greatest = {0};
    for (size_t k = 0; k < depth; k++) {
        greatest = greater(greatest, b[k * stride] & INT32_MAX);
    }
    const vi32 exponent = wide_of(greatest).exponent - QM_HMX_WEIGHT_BITS;
    for (size_t k = 0; k < depth; k += 2) {
        tiles[k / 2] = Q6_Vh_vshuffe_VhVh(scaled_halves_of(b[(k + 1) * stride], exponent),
                                          scaled_halves_of(b[k * stride], exponent));
    }
    return exponent;
}

static void place_rows(qm_hmx_pass *pass, const float *a, size_t stride) {
    for (size_t row = 0; row < pass->tokens; row += 2) {
        qm_hmx_chunk pair[2];
        for (size_t i = 0; i < 2; i++) {
            qm_hmx_round(NULL, a + qm_min(row + i, pass->tokens - 1) * stride, pass->depth,
                         (uint8_t *)&pair[i]);
        }
        qm_hmx_place_tokens(pass, row, &pair[0], &pair[1]);
    }
}

int qm_hmx_dot(const float *a, const float *b, const float *c, float *out, int rows, int columns,
               int depth) {
    qm_hmx_pass pass;
    pass.room = qm_hmx_own_room();
    if (pass.room == NULL || columns % QM_HMX_SIDE != 0 || depth % QM_HMX_SIDE != 0) {
        return false;
    }
    if (c != out) {
        __builtin_memcpy(out, c, rows * columns * sizeof *out);
    }
    for (int row = 0; row < rows; row += QM_HMX_TOKENS) {
        for (int at = 0; at < depth; at += QM_HVX_CHUNK) {
            pass.tokens = qm_min(QM_HMX_TOKENS, rows - row);
            pass.depth = qm_min(QM_HVX_CHUNK, depth - at);
            place_rows(&pass, a + row * depth + at, depth);
            for (int column = 0; column < columns; column += QM_HMX_SIDE) {
                pass.weight_exponents[0] =
                    place_weights((const vi32 *)(b + at * columns + column), columns / QM_HVX_LANES,
                                  pass.depth, pass.room->weights[0]);
                qm_hmx_add_products(&pass, out + row * columns + column, columns);
            }
        }
    }
    return true;
}
