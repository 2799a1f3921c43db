/* The float types only need widening. */
#include "format/layouts.h"

void qm_dequantize_f32(const uint8_t *blocks, size_t block_count, float *values) {
    __builtin_memcpy(values, blocks, block_count * sizeof *values);
}

QM_SPECIALISED void widen(float (*convert)(uint16_t), const uint8_t *row, size_t count,
                          float *values) {
    size_t done = 0;
    for (; count - done >= QM_VECTOR_STEP; done += QM_VECTOR_STEP) {
        uint16_t narrow[QM_VECTOR_STEP];
        __builtin_memcpy(narrow, row + 2 * done, sizeof narrow);
        for (size_t i = 0; i < QM_VECTOR_STEP; i++) {
            values[done + i] = convert(narrow[i]);
        }
    }
    for (; done < count; done++) {
        values[done] = convert(qm_load_u16(row + 2 * done));
    }
}

void qm_dequantize_f16(const uint8_t *blocks, size_t block_count, float *values) {
    widen(qm_half_to_float, blocks, block_count, values);
}

void qm_dequantize_bf16(const uint8_t *blocks, size_t block_count, float *values) {
    widen(qm_bfloat_to_float, blocks, block_count, values);
}
