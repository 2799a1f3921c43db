#include "format/turbo.h"

#include "format/decode.h"
#include "format/fields.h"

/* Adds and subtracts neighbours, and sorts the sums before the differences. */
static inline void butterflies(const float *restrict from, float *restrict to) {
#pragma GCC unroll 4
    for (size_t i = 0; i < QM_TURBO_SIZE / 2; i++) {
        to[i] = from[2 * i] + from[2 * i + 1];
        to[QM_TURBO_SIZE / 2 + i] = from[2 * i] - from[2 * i + 1];
    }
}

/* The Hadamard transform, which also overwrites `values`. Five such passes leave everything in its
 * natural place, after the very roundings of stages at distances 1, 2, 4, 8 and 16; and unlike
 * those, every pass vectorises. */
QM_SPECIALISED void transform(float *restrict values, float *restrict result) {
    butterflies(values, result);
    butterflies(result, values);
    butterflies(values, result);
    butterflies(result, values);
    butterflies(values, result);
}

void qm_turbo_rotate(float block[32]) {
    float mixed[QM_TURBO_SIZE];
    for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
        block[i] *= qm_turbo_signs[i];
    }
    transform(block, mixed);
    for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
        block[i] = mixed[i] * QM_TURBO_NORM;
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
        for (size_t half = 0; half < 2; half++) {
            for (size_t i = 16 * half; i < 16 * half + 16; i++) {
                rotated[i] = codebook[codes[i]] * scales[half];
            }
        }
        float mixed[QM_TURBO_SIZE];
        transform(rotated, mixed);
        for (size_t i = 0; i < QM_TURBO_SIZE; i++) {
            values[block * QM_TURBO_SIZE + i] = mixed[i] * (QM_TURBO_NORM * qm_turbo_signs[i]);
        }
    }
}

void qm_decode_tq3_1s(const uint8_t *blocks, size_t block_count, float *values) {
    decode(QM_TYPE_TQ3_1S, blocks, block_count, values);
}

void qm_decode_tq4_1s(const uint8_t *blocks, size_t block_count, float *values) {
    decode(QM_TYPE_TQ4_1S, blocks, block_count, values);
}
