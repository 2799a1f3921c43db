/* The table of types, and the dequantizer's instance for each quantized one. */
#include "format/format.h"

#include "base/common.h"
#include "format/dequantize.h"
#include "format/layouts.h"

void qm_dequantize_q4_0(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q4_0, blocks, block_count, values);
}

void qm_dequantize_q4_1(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q4_1, blocks, block_count, values);
}

void qm_dequantize_q5_0(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q5_0, blocks, block_count, values);
}

void qm_dequantize_q5_1(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q5_1, blocks, block_count, values);
}

void qm_dequantize_q8_0(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q8_0, blocks, block_count, values);
}

void qm_dequantize_q2_k(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q2_k, blocks, block_count, values);
}

void qm_dequantize_q3_k(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q3_k, blocks, block_count, values);
}

void qm_dequantize_q4_k(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q4_k, blocks, block_count, values);
}

void qm_dequantize_q5_k(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q5_k, blocks, block_count, values);
}

void qm_dequantize_q6_k(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_q6_k, blocks, block_count, values);
}

void qm_dequantize_iq4_nl(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq4_nl, blocks, block_count, values);
}

void qm_dequantize_iq4_xs(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq4_xs, blocks, block_count, values);
}

void qm_dequantize_mxfp4(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_mxfp4, blocks, block_count, values);
}

void qm_dequantize_tq3_1s(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_tq3_1s, blocks, block_count, values);
}

void qm_dequantize_tq4_1s(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_tq4_1s, blocks, block_count, values);
}

void qm_dequantize_tq2_0(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_tq2_0, blocks, block_count, values);
}

void qm_dequantize_tq1_0(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_tq1_0, blocks, block_count, values);
}

void qm_dequantize_nvfp4(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_nvfp4, blocks, block_count, values);
}

void qm_dequantize_iq1_s(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq1_s, blocks, block_count, values);
}

void qm_dequantize_iq1_m(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq1_m, blocks, block_count, values);
}

void qm_dequantize_iq2_xxs(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq2_xxs, blocks, block_count, values);
}

void qm_dequantize_iq2_xs(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq2_xs, blocks, block_count, values);
}

void qm_dequantize_iq2_s(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq2_s, blocks, block_count, values);
}

void qm_dequantize_iq3_xxs(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq3_xxs, blocks, block_count, values);
}

void qm_dequantize_iq3_s(const uint8_t *blocks, size_t block_count, float *values) {
    qm_dequantize(&qm_format_iq3_s, blocks, block_count, values);
}

static const qm_format *const readable[] = {
    &qm_format_f32,   &qm_format_f16,     &qm_format_bf16,   &qm_format_q4_0,    &qm_format_q4_1,
    &qm_format_q5_0,  &qm_format_q5_1,    &qm_format_q8_0,   &qm_format_q2_k,    &qm_format_q3_k,
    &qm_format_q4_k,  &qm_format_q5_k,    &qm_format_q6_k,   &qm_format_iq4_nl,  &qm_format_iq4_xs,
    &qm_format_mxfp4, &qm_format_tq3_1s,  &qm_format_tq4_1s, &qm_format_tq2_0,   &qm_format_tq1_0,
    &qm_format_nvfp4, &qm_format_iq1_s,   &qm_format_iq1_m,  &qm_format_iq2_xxs, &qm_format_iq2_xs,
    &qm_format_iq2_s, &qm_format_iq3_xxs, &qm_format_iq3_s,
};

/* Types that qmill can only list: {name, id, block size, block bytes, extra bytes in a row}. */
static const qm_format listed[] = {
    /* llama.cpp */
    {"q8_1", 9, 32, 36},
    {"q8_k", 15, 256, 292},
    {"i8", 24, 1, 1},
    {"i16", 25, 1, 2},
    {"i32", 26, 1, 4},
    {"i64", 27, 1, 8},
    {"f64", 28, 1, 8},
    {"q1_0", 41, 128, 18},
    /* the cache types of its TurboQuant fork */
    {"turbo2_0", 42, 128, 34},
    {"turbo3_0", 43, 128, 50},
    {"turbo4_0", 44, 128, 68},
    /* ik_llama.cpp */
    {"q4_0_4_4", 31, 32, 18},
    {"q4_0_4_8", 32, 32, 18},
    {"q4_0_8_8", 33, 32, 18},
    {"q8_0_x4", 97, 32, 34},
    {"q8_1_x4", 98, 32, 36},
    {"q8_2_x4", 99, 32, 36},
    {"q6_0", 133, 32, 26},
    {"iq1_bn", 134, 64, 13, 2},
    {"iq2_bn", 135, 64, 16, 4},
    {"q8_k64", 136, 64, 68},
    {"iq2_k", 137, 256, 76},
    {"iq3_k", 138, 256, 110},
    {"iq4_k", 139, 256, 144},
    {"iq5_k", 140, 256, 176},
    {"iq6_k", 141, 256, 212},
    {"iq4_ks", 144, 256, 136, 4},
    {"iq2_ks", 145, 256, 70, 2},
    {"iq4_kss", 146, 256, 128, 4},
    {"q8_k16", 147, 64, 64, 20},
    {"q8_k32", 148, 256, 296},
    {"q8_kr8", 149, 256, 296},
    {"q8_k128", 150, 128, 140},
    {"q8_kv", 151, 32, 32, 8},
    {"iq5_ks", 152, 256, 168, 4},
    {"iq2_kt", 153, 256, 68, 4},
    {"iq3_kt", 154, 256, 100, 4},
    {"iq4_kt", 155, 256, 128, 4},
    {"iq3_ks", 156, 256, 102, 2},
    {"iq2_kl", 157, 256, 86, 2},
    {"iq1_kt", 158, 256, 56, 4},
    {"q4_0_r8", 202, 32, 18},
    {"q5_0_r4", 206, 32, 22},
    {"q8_0_r8", 208, 32, 34},
    {"q2_k_r4", 210, 256, 84},
    {"q3_k_r4", 211, 256, 110},
    {"q4_k_r4", 212, 256, 144},
    {"q5_k_r4", 213, 256, 176},
    {"q6_k_r4", 214, 256, 210},
    {"iq2_xxs_r4", 216, 256, 66},
    {"iq2_xs_r4", 217, 256, 74},
    {"iq3_xxs_r4", 218, 256, 98},
    {"iq1_s_r4", 219, 32, 6, 2},
    {"iq4_nl_r4", 220, 32, 18},
    {"iq3_s_r4", 221, 256, 110},
    {"iq2_s_r4", 222, 256, 82},
    {"iq4_xs_r8", 223, 256, 136},
    {"iq1_m_r4", 229, 32, 7, 2},
    {"bf16_r16", 230, 1, 2},
    {"q6_0_r4", 233, 32, 26},
    {"iq2_bn_r4", 335, 64, 16, 4},
    {"iq2_k_r4", 337, 256, 76},
    {"iq3_k_r4", 338, 256, 110},
    {"iq4_k_r4", 339, 256, 144},
    {"iq5_k_r4", 340, 256, 176},
    {"iq4_ks_r4", 344, 256, 136, 4},
    {"iq5_ks_r4", 352, 256, 168, 4},
    {"mxfp4_r8", 353, 32, 17},
    {"q8_k_r16", 397, 256, 258},
    {"q8_kv_r8", 398, 32, 32, 4},
    {"q8_k_r8", 399, 256, 258},
};

const qm_format *qm_format_at(size_t index) {
    return index < QM_COUNT(readable) ? readable[index] : NULL;
}

const qm_format *qm_format_named_at(size_t index) {
    if (index < QM_COUNT(readable)) {
        return readable[index];
    }
    index -= QM_COUNT(readable);
    return index < QM_COUNT(listed) ? &listed[index] : NULL;
}

const qm_format *qm_format_of(qm_type type) {
    for (size_t i = 0; i < QM_COUNT(readable); i++) {
        if (readable[i]->type == type) {
            return readable[i];
        }
    }
    for (size_t i = 0; i < QM_COUNT(listed); i++) {
        if (listed[i].type == type) {
            return &listed[i];
        }
    }
    return NULL;
}
