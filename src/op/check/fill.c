#include "op/check/fill.h"

#include "base/random.h"
#include "format/half.h"
#include "format/rotation.h"

#include <math.h>

/* A row of signs is a Walsh function, or its negative: element i is negative when it shares an odd
 * number of bits with the row's mask. */
static size_t sign_mask(size_t row) {
    static const size_t masks[] = {0, 1, 2, 16};
    return masks[row / 2 % QM_COUNT(masks)];
}

static float scaled_weight(const qm_case_operand *weights, size_t row, float uniform) {
    switch (qm_case_scale_class_of(weights, row)) {
    case QM_CASE_SUBNORMAL:
        return uniform * (weights->type == QM_TYPE_F16 ? 0x1p-15F : 0x1p-127F);
    case QM_CASE_ZERO:
        return 0;
    case QM_CASE_HUGE:
        return uniform * 65504;
    default:
        return uniform;
    }
}

static float float_at(const qm_case_operand *operand, size_t row, size_t i, uint64_t *random) {
    static const float magnitudes[] = {1, 1e6F, 1e-20F, 0};
    const float uniform = qm_random_signed(random) * operand->magnitude;
    const float sign = row % 2 ? -1.0F : 1.0F;
    switch (operand->pattern) {
    case QM_CASE_EXTREME_SCALES:
        return scaled_weight(operand, row, uniform);
    case QM_CASE_MAGNITUDES:
        return uniform * magnitudes[row % QM_COUNT(magnitudes)];
    case QM_CASE_EXTREME_CODES:
    case QM_CASE_SIGNS:
        return __builtin_parityll(i & sign_mask(row)) ? -sign : sign;
    case QM_CASE_ROTATED_SIGNS: /* the rotation turns a spike into a Walsh function */
        return i % QM_ROTATION_SIZE == sign_mask(row) ? sign : 0;
    case QM_CASE_ONE_NAN:
        return row == 1 && i == operand->shape[0] * 2 / 3 ? NAN : uniform;
    case QM_CASE_NAN_TAIL:
        return row % operand->shape[1] >= operand->limit ? NAN : uniform;
    case QM_CASE_TIES:
        return rintf(3 * uniform);
    default:
        return uniform;
    }
}

static int32_t index_at(const qm_case_operand *operand, size_t i, size_t count, uint64_t *random) {
    const int32_t limit = (int32_t)operand->limit;
    const int32_t any = (int32_t)qm_random_below(random, (uint32_t)limit);
    switch (operand->pattern) {
    case QM_CASE_SKEWED_INDEX:
        return qm_random_below(random, 10) == 0 ? any : limit - 1;
    case QM_CASE_RISING_INDEX:
        return limit - (int32_t)(count - i);
    case QM_CASE_HIGH_INDEX:
        return i == count - 1 ? limit : any;
    case QM_CASE_NEGATIVE_INDEX:
        return i == count / 2 ? -1 : any;
    default:
        return any;
    }
}

static void store_float(qm_type type, float value, void *data, size_t index) {
    if (type == QM_TYPE_F32) {
        ((float *)data)[index] = value;
    } else {
        ((uint16_t *)data)[index] =
            type == QM_TYPE_F16 ? qm_float_to_half(value) : qm_float_to_bfloat(value);
    }
}

void qm_case_fill(const qm_case_operand *operand, uint64_t *random, uint8_t *data) {
    const qm_format *format = qm_format_of(operand->type);
    const size_t rows = operand->shape[1] * operand->shape[2] * operand->shape[3];
    const size_t blocks = operand->shape[0] / format->block_size;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < blocks; i++) {
            const size_t index = row * blocks + i;
            if (format->block_size > 1) {
                qm_case_fill_block(operand, row, random, data + index * format->block_bytes);
            } else if (operand->type == QM_TYPE_I32) {
                ((int32_t *)data)[index] = index_at(operand, index, rows * blocks, random);
            } else {
                store_float(operand->type, float_at(operand, row, i, random), data, index);
            }
        }
    }
}
