#include "format/turbo.h"

#include "format/decode.h"
#include "format/fields.h"

/* The Hadamard transform. Each pass adds and subtracts neighbours, and sorts the sums before the
 * differences. Five passes leave everything in its natural place, after the very roundings of
 * butterflies at distances 1, 2, 4, 8 and 16; and unlike those, every pass vectorises. */
static inline void transform(float values[QM_TURBO_SIZE]) {
#pragma GCC unroll 5
    for (int pass = 0; pass < 5; pass++) {
        float next[QM_TURBO_SIZE];
        for (size_t i = 0; i < QM_TURBO_SIZE / 2; i++) {
            next[i] = values[2 * i] + values[2 * i + 1];
            next[QM_TURBO_SIZE / 2 + i] = values[2 * i] - values[2 * i + 1];
        }
        __builtin_memcpy(values, next, sizeof next);
    }
}

void qm_turbo_rotate(float block[32]) {
    for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
        block[i] *= qm_turbo_signs[i];
    }
    transform(block);
    for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
        block[i] *= QM_TURBO_NORM;
    }
}

/* Eight codes fill `width` whole bytes. */
QM_SPECIALISED void read_codes(unsigned width, const uint8_t *stream, uint8_t *codes) {
    for (size_t octet = 0; octet < QM_TURBO_SIZE / 8; octet++) {
        uint32_t bits = 0;
        for (size_t i = 0; i < width; i++) {
            bits |= (uint32_t)stream[octet * width + i] << (8 * i);
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            codes[octet * 8 + i] = (uint8_t)((bits >> (width * i)) & ((1U << width) - 1));
        }
    }
}

void qm_turbo_unpack(qm_type type, const uint8_t *block, float scales[2], uint8_t codes[32]) {
    scales[0] = qm_half_to_float(qm_load_u16(block));
    scales[1] = qm_half_to_float(qm_load_u16(block + 2));
    if (qm_turbo_width(type) == 3) {
        read_codes(3, block + QM_TURBO_CODES_AT, codes);
    } else {
        read_codes(4, block + QM_TURBO_CODES_AT, codes);
    }
}

static void decode(qm_type type, const uint8_t *blocks, size_t block_count, float *values) {
    const float *codebook = qm_turbo_codebook(type);
    for (size_t block = 0; block < block_count; block++) {
        float scales[2];
        uint8_t codes[QM_TURBO_SIZE];
        qm_turbo_unpack(type, blocks + block * qm_turbo_block_bytes(type), scales, codes);
        float rotated[QM_TURBO_SIZE];
        for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
            rotated[i] = codebook[codes[i]] * scales[i / 16];
        }
        transform(rotated);
        for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
            values[block * QM_TURBO_SIZE + i] = rotated[i] * (QM_TURBO_NORM * qm_turbo_signs[i]);
        }
    }
}

void qm_decode_tq3_1s(const uint8_t *blocks, size_t block_count, float *values) {
    decode(QM_TYPE_TQ3_1S, blocks, block_count, values);
}

void qm_decode_tq4_1s(const uint8_t *blocks, size_t block_count, float *values) {
    decode(QM_TYPE_TQ4_1S, blocks, block_count, values);
}
