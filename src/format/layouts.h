/* The scaled formats, as data that drives both their decoder and their encoder. Freestanding.
 *
 * A block holds a scale d, perhaps an offset m, and a code for each element. The code's level q is
 * the code itself, or what it selects from a codebook.
 *
 *     a block of one group:     y = d * q + m
 *     a block of many groups:   y = (d * s) * q - (m * o),  with integers s and o for each group
 */
#ifndef QM_FORMAT_LAYOUTS_H
#define QM_FORMAT_LAYOUTS_H

#include "base/common.h"
#include "format/codebooks.h"
#include "format/fields.h"

#include <qmill/format.h>

#include <stdbool.h>

enum { QM_MAX_GROUPS = 16 };

typedef struct qm_layout {
    uint16_t size; /* elements */
    uint8_t bytes;
    uint8_t groups;
    uint8_t scale_at;     /* of d, a binary16 unless `exponent_scale` */
    uint8_t offset_at;    /* of m, a binary16; 0 in a format without offsets */
    bool exponent_scale;  /* d is a byte for qm_mxfp4_scale() */
    qm_field multipliers; /* every s, then every o; a width of 6 means qm_six_bit_read() */
    qm_field codes;
    const int8_t *codebook; /* 16 levels, or NULL */
} qm_layout;

static inline bool qm_layout_has_offset(const qm_layout *layout) {
    return layout->offset_at != 0;
}

static inline size_t qm_layout_multiplier_count(const qm_layout *layout) {
    return qm_layout_has_offset(layout) ? 2U * layout->groups : layout->groups;
}

/* A plane is {first byte, width, run}. */

static const qm_layout qm_layout_q4_0 = {
    .size = 32,
    .bytes = 18,
    .groups = 1,
    .codes = {.low = {2, 4, 16}, .bias = 8},
};

static const qm_layout qm_layout_q4_1 = {
    .size = 32,
    .bytes = 20,
    .groups = 1,
    .offset_at = 2,
    .codes = {.low = {4, 4, 16}},
};

static const qm_layout qm_layout_q5_0 = {
    .size = 32,
    .bytes = 22,
    .groups = 1,
    .codes = {.low = {6, 4, 16}, .high = {2, 1, 1}, .bias = 16},
};

static const qm_layout qm_layout_q5_1 = {
    .size = 32,
    .bytes = 24,
    .groups = 1,
    .offset_at = 2,
    .codes = {.low = {8, 4, 16}, .high = {4, 1, 1}},
};

static const qm_layout qm_layout_q8_0 = {
    .size = 32,
    .bytes = 34,
    .groups = 1,
    .codes = {.low = {2, 8, 32}},
};

static const qm_layout qm_layout_q2_k = {
    .size = 256,
    .bytes = 84,
    .groups = 16,
    .scale_at = 80,
    .offset_at = 82,
    .multipliers = {.low = {0, 4, 16}},
    .codes = {.low = {16, 2, 32}},
};

static const qm_layout qm_layout_q3_k = {
    .size = 256,
    .bytes = 110,
    .groups = 16,
    .scale_at = 108,
    .multipliers = {.low = {96, 4, 8}, .high = {104, 2, 4}, .bias = 32},
    .codes = {.low = {32, 2, 32}, .high = {0, 1, 32}, .bias = 4},
};

static const qm_layout qm_layout_q4_k = {
    .size = 256,
    .bytes = 144,
    .groups = 8,
    .offset_at = 2,
    .multipliers = {.low = {.at = 4, .width = 6}},
    .codes = {.low = {16, 4, 32}},
};

static const qm_layout qm_layout_q5_k = {
    .size = 256,
    .bytes = 176,
    .groups = 8,
    .offset_at = 2,
    .multipliers = {.low = {.at = 4, .width = 6}},
    .codes = {.low = {48, 4, 32}, .high = {16, 1, 32}},
};

static const qm_layout qm_layout_q6_k = {
    .size = 256,
    .bytes = 210,
    .groups = 16,
    .scale_at = 208,
    .multipliers = {.low = {192, 8, 16}},
    .codes = {.low = {0, 4, 64}, .high = {128, 2, 32}, .bias = 32},
};

static const qm_layout qm_layout_iq4_nl = {
    .size = 32,
    .bytes = 18,
    .groups = 1,
    .codes = {.low = {2, 4, 16}},
    .codebook = qm_iq4_values,
};

static const qm_layout qm_layout_iq4_xs = {
    .size = 256,
    .bytes = 136,
    .groups = 8,
    .multipliers = {.low = {4, 4, 1}, .high = {2, 2, 1}, .bias = 32},
    .codes = {.low = {8, 4, 16}},
    .codebook = qm_iq4_values,
};

static const qm_layout qm_layout_mxfp4 = {
    .size = 32,
    .bytes = 17,
    .groups = 1,
    .exponent_scale = true,
    .codes = {.low = {1, 4, 16}},
    .codebook = qm_mxfp4_values,
};

/* NULL for a type that has none. */
static inline const qm_layout *qm_layout_of(qm_type type) {
    static const qm_layout *const layouts[] = {
        [QM_TYPE_Q4_0] = &qm_layout_q4_0,     [QM_TYPE_Q4_1] = &qm_layout_q4_1,
        [QM_TYPE_Q5_0] = &qm_layout_q5_0,     [QM_TYPE_Q5_1] = &qm_layout_q5_1,
        [QM_TYPE_Q8_0] = &qm_layout_q8_0,     [QM_TYPE_Q2_K] = &qm_layout_q2_k,
        [QM_TYPE_Q3_K] = &qm_layout_q3_k,     [QM_TYPE_Q4_K] = &qm_layout_q4_k,
        [QM_TYPE_Q5_K] = &qm_layout_q5_k,     [QM_TYPE_Q6_K] = &qm_layout_q6_k,
        [QM_TYPE_IQ4_NL] = &qm_layout_iq4_nl, [QM_TYPE_IQ4_XS] = &qm_layout_iq4_xs,
        [QM_TYPE_MXFP4] = &qm_layout_mxfp4,
    };
    return type < QM_COUNT(layouts) ? layouts[type] : NULL;
}

#endif
