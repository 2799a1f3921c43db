/* The readable types, each described once. The dequantizer, the encoders, the generic kernels, the
 * GPU's reader and the random blocks of tests all follow from an entry here. format.h explains the
 * fields, and a plane is {first byte, width, run}.
 *
 * The entries are in a header so that code which names one is compiled for just that format. Other
 * code finds them through qm_format_of(). Freestanding. */
#ifndef QM_FORMAT_LAYOUTS_H
#define QM_FORMAT_LAYOUTS_H

#include "format/lattice_layouts.h"

qm_dequantizer qm_dequantize_f32;
static const qm_format qm_format_f32 = {
    .name = "f32",
    .type = QM_TYPE_F32,
    .block_size = 1,
    .block_bytes = 4,
    .dequantize = qm_dequantize_f32,
};

qm_dequantizer qm_dequantize_f16;
static const qm_format qm_format_f16 = {
    .name = "f16",
    .type = QM_TYPE_F16,
    .block_size = 1,
    .block_bytes = 2,
    .dequantize = qm_dequantize_f16,
};

qm_dequantizer qm_dequantize_bf16;
static const qm_format qm_format_bf16 = {
    .name = "bf16",
    .type = QM_TYPE_BF16,
    .block_size = 1,
    .block_bytes = 2,
    .dequantize = qm_dequantize_bf16,
};

qm_dequantizer qm_dequantize_q4_0;
static const qm_format qm_format_q4_0 = {
    .name = "q4_0",
    .type = QM_TYPE_Q4_0,
    .block_size = 32,
    .block_bytes = 18,
    .dequantize = qm_dequantize_q4_0,
    .groups = 1,
    .codes = {.low = {2, 4, 16}, .bias = 8},
};

qm_dequantizer qm_dequantize_q4_1;
static const qm_format qm_format_q4_1 = {
    .name = "q4_1",
    .type = QM_TYPE_Q4_1,
    .block_size = 32,
    .block_bytes = 20,
    .dequantize = qm_dequantize_q4_1,
    .groups = 1,
    .offset_at = 2,
    .codes = {.low = {4, 4, 16}},
};

qm_dequantizer qm_dequantize_q5_0;
static const qm_format qm_format_q5_0 = {
    .name = "q5_0",
    .type = QM_TYPE_Q5_0,
    .block_size = 32,
    .block_bytes = 22,
    .dequantize = qm_dequantize_q5_0,
    .groups = 1,
    .codes = {.low = {6, 4, 16}, .high = {2, 1, 1}, .bias = 16},
};

qm_dequantizer qm_dequantize_q5_1;
static const qm_format qm_format_q5_1 = {
    .name = "q5_1",
    .type = QM_TYPE_Q5_1,
    .block_size = 32,
    .block_bytes = 24,
    .dequantize = qm_dequantize_q5_1,
    .groups = 1,
    .offset_at = 2,
    .codes = {.low = {8, 4, 16}, .high = {4, 1, 1}},
};

qm_dequantizer qm_dequantize_q8_0;
static const qm_format qm_format_q8_0 = {
    .name = "q8_0",
    .type = QM_TYPE_Q8_0,
    .block_size = 32,
    .block_bytes = 34,
    .dequantize = qm_dequantize_q8_0,
    .groups = 1,
    .codes = {.low = {2, 8, 32}},
};

qm_dequantizer qm_dequantize_q2_k;
static const qm_format qm_format_q2_k = {
    .name = "q2_k",
    .type = QM_TYPE_Q2_K,
    .block_size = 256,
    .block_bytes = 84,
    .dequantize = qm_dequantize_q2_k,
    .groups = 16,
    .scale_at = 80,
    .offset_at = 82,
    .multipliers = {.low = {0, 4, 16}},
    .codes = {.low = {16, 2, 32}},
};

qm_dequantizer qm_dequantize_q3_k;
static const qm_format qm_format_q3_k = {
    .name = "q3_k",
    .type = QM_TYPE_Q3_K,
    .block_size = 256,
    .block_bytes = 110,
    .dequantize = qm_dequantize_q3_k,
    .groups = 16,
    .scale_at = 108,
    .multipliers = {.low = {96, 4, 8}, .high = {104, 2, 4}, .bias = 32},
    .codes = {.low = {32, 2, 32}, .high = {0, 1, 32}, .bias = 4},
};

qm_dequantizer qm_dequantize_q4_k;
static const qm_format qm_format_q4_k = {
    .name = "q4_k",
    .type = QM_TYPE_Q4_K,
    .block_size = 256,
    .block_bytes = 144,
    .dequantize = qm_dequantize_q4_k,
    .groups = 8,
    .offset_at = 2,
    .multipliers = {.low = {.at = 4, .width = 6}},
    .codes = {.low = {16, 4, 32}},
};

qm_dequantizer qm_dequantize_q5_k;
static const qm_format qm_format_q5_k = {
    .name = "q5_k",
    .type = QM_TYPE_Q5_K,
    .block_size = 256,
    .block_bytes = 176,
    .dequantize = qm_dequantize_q5_k,
    .groups = 8,
    .offset_at = 2,
    .multipliers = {.low = {.at = 4, .width = 6}},
    .codes = {.low = {48, 4, 32}, .high = {16, 1, 32}},
};

qm_dequantizer qm_dequantize_q6_k;
static const qm_format qm_format_q6_k = {
    .name = "q6_k",
    .type = QM_TYPE_Q6_K,
    .block_size = 256,
    .block_bytes = 210,
    .dequantize = qm_dequantize_q6_k,
    .groups = 16,
    .scale_at = 208,
    .multipliers = {.low = {192, 8, 16}},
    .codes = {.low = {0, 4, 64}, .high = {128, 2, 32}, .bias = 32},
};

qm_dequantizer qm_dequantize_iq4_nl;
static const qm_format qm_format_iq4_nl = {
    .name = "iq4_nl",
    .type = QM_TYPE_IQ4_NL,
    .block_size = 32,
    .block_bytes = 18,
    .dequantize = qm_dequantize_iq4_nl,
    .groups = 1,
    .codes = {.low = {2, 4, 16}},
    .codebook = &qm_iq4_codebook,
};

qm_dequantizer qm_dequantize_iq4_xs;
static const qm_format qm_format_iq4_xs = {
    .name = "iq4_xs",
    .type = QM_TYPE_IQ4_XS,
    .block_size = 256,
    .block_bytes = 136,
    .dequantize = qm_dequantize_iq4_xs,
    .groups = 8,
    .multipliers = {.low = {4, 4, 1}, .high = {2, 2, 1}, .bias = 32},
    .codes = {.low = {8, 4, 16}},
    .codebook = &qm_iq4_codebook,
};

qm_dequantizer qm_dequantize_mxfp4;
static const qm_format qm_format_mxfp4 = {
    .name = "mxfp4",
    .type = QM_TYPE_MXFP4,
    .block_size = 32,
    .block_bytes = 17,
    .dequantize = qm_dequantize_mxfp4,
    .groups = 1,
    .scale_kind = QM_SCALE_EXPONENT,
    .codes = {.low = {1, 4, 16}},
    .codebook = &qm_e2m1_codebook,
};

qm_dequantizer qm_dequantize_nvfp4;
static const qm_format qm_format_nvfp4 = {
    .name = "nvfp4",
    .type = QM_TYPE_NVFP4,
    .block_size = 64,
    .block_bytes = 36,
    .dequantize = qm_dequantize_nvfp4,
    .groups = 4,
    .scale_kind = QM_SCALE_E4M3,
    .codes = {.low = {4, 4, 8}},
    .codebook = &qm_e2m1_codebook,
};

qm_dequantizer qm_dequantize_tq3_1s;
static const qm_format qm_format_tq3_1s = {
    .name = "tq3_1s",
    .type = QM_TYPE_TQ3_1S,
    .block_size = 32,
    .block_bytes = 16,
    .dequantize = qm_dequantize_tq3_1s,
    .groups = 2,
    .rotated = true,
    .codes = {.low = {4, 3, 1}},
    .codebook = &qm_tq3_codebook,
};

qm_dequantizer qm_dequantize_tq4_1s;
static const qm_format qm_format_tq4_1s = {
    .name = "tq4_1s",
    .type = QM_TYPE_TQ4_1S,
    .block_size = 32,
    .block_bytes = 20,
    .dequantize = qm_dequantize_tq4_1s,
    .groups = 2,
    .rotated = true,
    .codes = {.low = {4, 4, 1}},
    .codebook = &qm_tq4_codebook,
};

qm_dequantizer qm_dequantize_tq1_0;
static const qm_format qm_format_tq1_0 = {
    .name = "tq1_0",
    .type = QM_TYPE_TQ1_0,
    .block_size = 256,
    .block_bytes = 54,
    .dequantize = qm_dequantize_tq1_0,
    .groups = 1,
    .scale_at = 52,
    .base_three = true,
    .codes.bias = 1,
};

qm_dequantizer qm_dequantize_tq2_0;
static const qm_format qm_format_tq2_0 = {
    .name = "tq2_0",
    .type = QM_TYPE_TQ2_0,
    .block_size = 256,
    .block_bytes = 66,
    .dequantize = qm_dequantize_tq2_0,
    .groups = 1,
    .scale_at = 64,
    .codes = {.low = {0, 2, 32}, .bias = 1},
};

#endif
