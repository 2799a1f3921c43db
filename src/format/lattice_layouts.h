/* The part of layouts.h whose types have a lattice. A series is {first bit, width, run, step,
 * stride}. Freestanding. */
#ifndef QM_FORMAT_LATTICE_LAYOUTS_H
#define QM_FORMAT_LATTICE_LAYOUTS_H

#include "format/format.h"

static const qm_lattice qm_iq1_s_lattice = {
    .points = qm_iq1_points,
    .point_size = 8,
    .unit = 0.125F,
    .low = {2 * 8, 8, 1, 0, 8},
    .high = {34 * 8, 3, 4, 3, 16},
    .flips = {34 * 8 + 15, 1, 4, 0, 16},
    .multipliers = {34 * 8 + 12, 3, 1, 0, 16},
};

qm_dequantizer qm_dequantize_iq1_s;
static const qm_format qm_format_iq1_s = {
    .name = "iq1_s",
    .type = QM_TYPE_IQ1_S,
    .block_size = 256,
    .block_bytes = 50,
    .dequantize = qm_dequantize_iq1_s,
    .groups = 8,
    .codebook = &qm_iq1_codebook,
    .lattice = &qm_iq1_s_lattice,
};

static const qm_lattice qm_iq1_m_lattice = {
    .points = qm_iq1_points,
    .point_size = 8,
    .unit = 0.125F,
    .low = {0, 8, 1, 0, 8},
    .high = {32 * 8, 3, 1, 0, 4},
    .flips = {32 * 8 + 3, 1, 1, 0, 4},
    .multipliers = {48 * 8, 3, 4, 3, 16},
    .scale = {48 * 8 + 12, 4, 1, 0, 16},
};

qm_dequantizer qm_dequantize_iq1_m;
static const qm_format qm_format_iq1_m = {
    .name = "iq1_m",
    .type = QM_TYPE_IQ1_M,
    .block_size = 256,
    .block_bytes = 56,
    .dequantize = qm_dequantize_iq1_m,
    .groups = 16,
    .codebook = &qm_iq1_codebook,
    .lattice = &qm_iq1_m_lattice,
};

static const qm_lattice qm_iq2_xxs_lattice = {
    .points = qm_iq2_xxs_points,
    .point_size = 8,
    .unit = 0.125F,
    .low = {2 * 8, 8, 4, 8, 64},
    .flips = {6 * 8, 7, 4, 7, 64},
    .multipliers = {6 * 8 + 28, 4, 1, 0, 64},
};

qm_dequantizer qm_dequantize_iq2_xxs;
static const qm_format qm_format_iq2_xxs = {
    .name = "iq2_xxs",
    .type = QM_TYPE_IQ2_XXS,
    .block_size = 256,
    .block_bytes = 66,
    .dequantize = qm_dequantize_iq2_xxs,
    .groups = 8,
    .codebook = &qm_iq2_codebook,
    .lattice = &qm_iq2_xxs_lattice,
};

static const qm_lattice qm_iq2_xs_lattice = {
    .points = qm_iq2_xs_points,
    .point_size = 8,
    .unit = 0.125F,
    .low = {2 * 8, 9, 1, 0, 16},
    .flips = {2 * 8 + 9, 7, 1, 0, 16},
    .multipliers = {66 * 8, 4, 1, 0, 4},
};

qm_dequantizer qm_dequantize_iq2_xs;
static const qm_format qm_format_iq2_xs = {
    .name = "iq2_xs",
    .type = QM_TYPE_IQ2_XS,
    .block_size = 256,
    .block_bytes = 74,
    .dequantize = qm_dequantize_iq2_xs,
    .groups = 16,
    .codebook = &qm_iq2_codebook,
    .lattice = &qm_iq2_xs_lattice,
};

static const qm_lattice qm_iq2_s_lattice = {
    .points = qm_iq2_s_points,
    .point_size = 8,
    .unit = 0.125F,
    .low = {2 * 8, 8, 1, 0, 8},
    .high = {66 * 8, 2, 1, 0, 2},
    .flips = {34 * 8, 8, 1, 0, 8},
    .multipliers = {74 * 8, 4, 1, 0, 4},
};

qm_dequantizer qm_dequantize_iq2_s;
static const qm_format qm_format_iq2_s = {
    .name = "iq2_s",
    .type = QM_TYPE_IQ2_S,
    .block_size = 256,
    .block_bytes = 82,
    .dequantize = qm_dequantize_iq2_s,
    .groups = 16,
    .codebook = &qm_iq2_codebook,
    .lattice = &qm_iq2_s_lattice,
};

static const qm_lattice qm_iq3_xxs_lattice = {
    .points = qm_iq3_xxs_points,
    .point_size = 4,
    .unit = 0.25F,
    .low = {2 * 8, 8, 1, 0, 8},
    .flips = {66 * 8, 7, 4, 7, 32},
    .multipliers = {66 * 8 + 28, 4, 1, 0, 32},
};

qm_dequantizer qm_dequantize_iq3_xxs;
static const qm_format qm_format_iq3_xxs = {
    .name = "iq3_xxs",
    .type = QM_TYPE_IQ3_XXS,
    .block_size = 256,
    .block_bytes = 98,
    .dequantize = qm_dequantize_iq3_xxs,
    .groups = 8,
    .codebook = &qm_iq3_xxs_codebook,
    .lattice = &qm_iq3_xxs_lattice,
};

static const qm_lattice qm_iq3_s_lattice = {
    .points = qm_iq3_s_points,
    .point_size = 4,
    .unit = 1,
    .low = {2 * 8, 8, 1, 0, 8},
    .high = {66 * 8, 1, 1, 0, 1},
    .flips = {74 * 8, 8, 1, 0, 8},
    .multipliers = {106 * 8, 4, 1, 0, 4},
};

qm_dequantizer qm_dequantize_iq3_s;
static const qm_format qm_format_iq3_s = {
    .name = "iq3_s",
    .type = QM_TYPE_IQ3_S,
    .block_size = 256,
    .block_bytes = 110,
    .dequantize = qm_dequantize_iq3_s,
    .groups = 8,
    .codebook = &qm_iq3_s_codebook,
    .lattice = &qm_iq3_s_lattice,
};

#endif
