#include "format/format.h"

#include "base/common.h"
#include "format/decode.h"

static const qm_format supported[] = {
    {"f32", QM_TYPE_F32, 1, 4, 0, qm_decode_f32},
    {"f16", QM_TYPE_F16, 1, 2, 0, qm_decode_f16},
    {"bf16", QM_TYPE_BF16, 1, 2, 0, qm_decode_bf16},
    {"q4_0", QM_TYPE_Q4_0, 32, 18, 0, qm_decode_q4_0},
    {"q4_1", QM_TYPE_Q4_1, 32, 20, 0, qm_decode_q4_1},
    {"q5_0", QM_TYPE_Q5_0, 32, 22, 0, qm_decode_q5_0},
    {"q5_1", QM_TYPE_Q5_1, 32, 24, 0, qm_decode_q5_1},
    {"q8_0", QM_TYPE_Q8_0, 32, 34, 0, qm_decode_q8_0},
    {"q2_k", QM_TYPE_Q2_K, 256, 84, 0, qm_decode_q2_k},
    {"q3_k", QM_TYPE_Q3_K, 256, 110, 0, qm_decode_q3_k},
    {"q4_k", QM_TYPE_Q4_K, 256, 144, 0, qm_decode_q4_k},
    {"q5_k", QM_TYPE_Q5_K, 256, 176, 0, qm_decode_q5_k},
    {"q6_k", QM_TYPE_Q6_K, 256, 210, 0, qm_decode_q6_k},
    {"iq4_nl", QM_TYPE_IQ4_NL, 32, 18, 0, qm_decode_iq4_nl},
    {"iq4_xs", QM_TYPE_IQ4_XS, 256, 136, 0, qm_decode_iq4_xs},
    {"mxfp4", QM_TYPE_MXFP4, 32, 17, 0, qm_decode_mxfp4},
    {"tq3_1s", QM_TYPE_TQ3_1S, 32, 16, 0, qm_decode_tq3_1s},
    {"tq4_1s", QM_TYPE_TQ4_1S, 32, 20, 0, qm_decode_tq4_1s},
};

static const qm_format listed[] = {
    /* llama.cpp */
    {"q8_1", 9, 32, 36, 0, NULL},
    {"q8_k", 15, 256, 292, 0, NULL},
    {"iq2_xxs", 16, 256, 66, 0, NULL},
    {"iq2_xs", 17, 256, 74, 0, NULL},
    {"iq3_xxs", 18, 256, 98, 0, NULL},
    {"iq1_s", 19, 256, 50, 0, NULL},
    {"iq3_s", 21, 256, 110, 0, NULL},
    {"iq2_s", 22, 256, 82, 0, NULL},
    {"i8", 24, 1, 1, 0, NULL},
    {"i16", 25, 1, 2, 0, NULL},
    {"i32", 26, 1, 4, 0, NULL},
    {"i64", 27, 1, 8, 0, NULL},
    {"f64", 28, 1, 8, 0, NULL},
    {"iq1_m", 29, 256, 56, 0, NULL},
    {"tq1_0", 34, 256, 54, 0, NULL},
    {"tq2_0", 35, 256, 66, 0, NULL},
    {"nvfp4", 40, 64, 36, 0, NULL},
    {"q1_0", 41, 128, 18, 0, NULL},
    /* the cache types of its TurboQuant fork */
    {"turbo2_0", 42, 128, 34, 0, NULL},
    {"turbo3_0", 43, 128, 50, 0, NULL},
    {"turbo4_0", 44, 128, 68, 0, NULL},
    /* ik_llama.cpp */
    {"q4_0_4_4", 31, 32, 18, 0, NULL},
    {"q4_0_4_8", 32, 32, 18, 0, NULL},
    {"q4_0_8_8", 33, 32, 18, 0, NULL},
    {"q8_0_x4", 97, 32, 34, 0, NULL},
    {"q8_1_x4", 98, 32, 36, 0, NULL},
    {"q8_2_x4", 99, 32, 36, 0, NULL},
    {"q6_0", 133, 32, 26, 0, NULL},
    {"iq1_bn", 134, 64, 13, 2, NULL},
    {"iq2_bn", 135, 64, 16, 4, NULL},
    {"q8_k64", 136, 64, 68, 0, NULL},
    {"iq2_k", 137, 256, 76, 0, NULL},
    {"iq3_k", 138, 256, 110, 0, NULL},
    {"iq4_k", 139, 256, 144, 0, NULL},
    {"iq5_k", 140, 256, 176, 0, NULL},
    {"iq6_k", 141, 256, 212, 0, NULL},
    {"iq4_ks", 144, 256, 136, 4, NULL},
    {"iq2_ks", 145, 256, 70, 2, NULL},
    {"iq4_kss", 146, 256, 128, 4, NULL},
    {"q8_k16", 147, 64, 64, 20, NULL},
    {"q8_k32", 148, 256, 296, 0, NULL},
    {"q8_kr8", 149, 256, 296, 0, NULL},
    {"q8_k128", 150, 128, 140, 0, NULL},
    {"q8_kv", 151, 32, 32, 8, NULL},
    {"iq5_ks", 152, 256, 168, 4, NULL},
    {"iq2_kt", 153, 256, 68, 4, NULL},
    {"iq3_kt", 154, 256, 100, 4, NULL},
    {"iq4_kt", 155, 256, 128, 4, NULL},
    {"iq3_ks", 156, 256, 102, 2, NULL},
    {"iq2_kl", 157, 256, 86, 2, NULL},
    {"iq1_kt", 158, 256, 56, 4, NULL},
    {"q4_0_r8", 202, 32, 18, 0, NULL},
    {"q5_0_r4", 206, 32, 22, 0, NULL},
    {"q8_0_r8", 208, 32, 34, 0, NULL},
    {"q2_k_r4", 210, 256, 84, 0, NULL},
    {"q3_k_r4", 211, 256, 110, 0, NULL},
    {"q4_k_r4", 212, 256, 144, 0, NULL},
    {"q5_k_r4", 213, 256, 176, 0, NULL},
    {"q6_k_r4", 214, 256, 210, 0, NULL},
    {"iq2_xxs_r4", 216, 256, 66, 0, NULL},
    {"iq2_xs_r4", 217, 256, 74, 0, NULL},
    {"iq3_xxs_r4", 218, 256, 98, 0, NULL},
    {"iq1_s_r4", 219, 32, 6, 2, NULL},
    {"iq4_nl_r4", 220, 32, 18, 0, NULL},
    {"iq3_s_r4", 221, 256, 110, 0, NULL},
    {"iq2_s_r4", 222, 256, 82, 0, NULL},
    {"iq4_xs_r8", 223, 256, 136, 0, NULL},
    {"iq1_m_r4", 229, 32, 7, 2, NULL},
    {"bf16_r16", 230, 1, 2, 0, NULL},
    {"q6_0_r4", 233, 32, 26, 0, NULL},
    {"iq2_bn_r4", 335, 64, 16, 4, NULL},
    {"iq2_k_r4", 337, 256, 76, 0, NULL},
    {"iq3_k_r4", 338, 256, 110, 0, NULL},
    {"iq4_k_r4", 339, 256, 144, 0, NULL},
    {"iq5_k_r4", 340, 256, 176, 0, NULL},
    {"iq4_ks_r4", 344, 256, 136, 4, NULL},
    {"iq5_ks_r4", 352, 256, 168, 4, NULL},
    {"mxfp4_r8", 353, 32, 17, 0, NULL},
    {"q8_k_r16", 397, 256, 258, 0, NULL},
    {"q8_kv_r8", 398, 32, 32, 4, NULL},
    {"q8_k_r8", 399, 256, 258, 0, NULL},
};

const qm_format *qm_format_at(size_t index) {
    return index < QM_COUNT(supported) ? &supported[index] : NULL;
}

const qm_format *qm_format_named_at(size_t index) {
    if (index < QM_COUNT(supported)) {
        return &supported[index];
    }
    index -= QM_COUNT(supported);
    return index < QM_COUNT(listed) ? &listed[index] : NULL;
}

const qm_format *qm_format_of(qm_type type) {
    for (size_t i = 0; i < QM_COUNT(supported); i++) {
        if (supported[i].type == type) {
            return &supported[i];
        }
    }
    for (size_t i = 0; i < QM_COUNT(listed); i++) {
        if (listed[i].type == type) {
            return &listed[i];
        }
    }
    return NULL;
}
