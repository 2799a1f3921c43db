/* What the two shapes of quantized block share: rounding activations to bytes, and the exact dot
 * product of one group. A format states:
 *
 *     KERNEL_NAME  of the qm_matmul_code that its file defines
 *     FORMAT       its entry in format/layouts.h
 *     TYPE, BLOCK_SIZE, BLOCK_BYTES   as in that entry; C needs them as constant expressions
 *     GROUP_SIZE   elements that share a scale: 16 or 32
 *     CODE_BIAS    is subtracted from each code that read_codes() gives
 *     CODE_REACH   the greatest magnitude after that; at 128, the codes are signed bytes
 *     HAS_MINS     a group also has an offset
 */
#include "backend/cpu/kernels/panel.h"

/* The codes of elements 4 * step to 4 * step + 3. */
INLINE vu32 read_codes(const uint8_t *block, int step);

enum {
    RAGGED_ROWS = false,
    GROUPS = BLOCK_SIZE / GROUP_SIZE,
    STEPS = BLOCK_SIZE / 4,
    GROUP_STEPS = GROUP_SIZE / 4,

    /* If the dot product instruction needs unsigned codes, signed ones get 128 added. */
    SIGNED_CODES = CODE_REACH == 128 && SIGNED_DOT,
    FLIPPED_CODES = CODE_REACH == 128 && !SIGNED_DOT,
    BIAS = FLIPPED_CODES ? 128 : CODE_BIAS,

    /* How many steps a 16-bit partial sum can take without overflow. With a bias, the sum starts
     * from -BIAS times the sum of its activations. It may then wrap around on the way, but its
     * final value fits. */
    NARROW_STEPS = INT16_MAX / (2 * 127 * CODE_REACH),
    RUN_STEPS = !NARROW_SUMS || NARROW_STEPS >= GROUP_STEPS ? GROUP_STEPS : NARROW_STEPS,
};

_Static_assert(GROUP_STEPS % RUN_STEPS == 0, "a group is a whole number of runs");
_Static_assert(BIAS == 0 || (RUN_STEPS == GROUP_STEPS && !HAS_MINS),
               "a bias needs one run for a group, and no mins");

/* look_up(), with CODE_BIAS added to the levels when this is compiled. */
INLINE vu32 look_up_biased(const int8_t levels[16], vu32 indices) {
    typedef int8_t table __attribute__((vector_size(16)));
    table biased;
    __builtin_memcpy(&biased, levels, sizeof biased);
    biased += CODE_BIAS;
    return look_up((const int8_t *)&biased, indices);
}

INLINE vu32 usable_codes(const uint8_t *block, int step) {
    return read_codes(block, step) ^ (FLIPPED_CODES ? 0x80808080 : 0);
}

INLINE void unpack_codes(const uint8_t *block, vu32 codes[STEPS]) {
    UNROLLED_GROUPS
    for (int group = 0; group < GROUPS; group++) {
        UNROLLED
        for (int step = group * GROUP_STEPS; step < (group + 1) * GROUP_STEPS; step++) {
            codes[step] = usable_codes(block, step);
        }
    }
#if defined(MATRIX_DOT) /* it takes two steps of two rows at a time */
    for (int step = 0; step < STEPS; step += 2) {
        interleave(codes[step], codes[step + 1], &codes[step], &codes[step + 1]);
    }
#endif
}

/* Returns the block's scale, and gives the factor that turns its values into codes. */
INLINE float find_scale(const float *x, vf32 *factor) {
    /* As integers, magnitudes keep their order and a NaN beats them all. */
    vi32 greatest = {0};
    for (int i = 0; i < BLOCK_SIZE; i += LANES) {
        greatest = greater_words(greatest, (vi32)load_words(x + i) & 0x7FFFFFFF);
    }
    const float magnitude = ((vf32)greatest_of_lanes(greatest))[0];
    *factor = splat(magnitude < QM_LEAST_ACTIVATION ? 0 : 127 / magnitude);
    return magnitude / 127;
}

/* The sums of a group's quantized activations: `even` over elements 0 and 1 of each step, and `odd`
 * over elements 2 and 3. */
typedef struct group_sums {
    uint32_t even;
    uint32_t odd;
} group_sums;

INLINE group_sums quantize_group(const float *x, vf32 factor, int8_t *codes) {
    vu32 sums = {0};
    UNROLLED
    for (int i = 0; i < GROUP_SIZE; i += LANES) {
        const vu32 rounded =
            (vu32)(load(x + i) * factor + ROUNDING_MAGIC) - (vu32)splat(ROUNDING_MAGIC);
        store_low_bytes(codes + i, rounded);
        sums += rounded;
    }
    UNROLLED
    for (int distance = LANES / 2; distance > 2; distance /= 2) {
        sums += swap_lanes(sums, distance);
    }
    sums += swap_lanes(sums, 1);
    return (group_sums){sums[0], sums[2]};
}

/* The initial value of a group's partial sum, which cancels the codes' bias. */
INLINE uint32_t start_of(group_sums sums) {
    const uint32_t even = 0 - BIAS * sums.even;
    const uint32_t odd = 0 - BIAS * sums.odd;
    return NARROW_SUMS ? (even & 0xFFFF) | odd << 16 : even + odd;
}

/* partial * scale as one 32-bit number. With NARROW_SUMS, the scale is in both halves. */
INLINE vu32 widen(vu32 partial, vu32 scale) {
    return NARROW_SUMS ? multiply_pairs(partial, scale) : partial * scale;
}

/* The operands of one group, for a register tile. */
typedef struct group_operands {
    const uint8_t *blocks[MOST_PANELS]; /* packed */
    const vu32 *unpacked[MOST_PANELS];  /* or the group's codes, unpacked */
    vu32 scales[MOST_PANELS];
    const int8_t *x[MOST_TOKENS];
    const uint32_t *starts[MOST_TOKENS];
    int first_step;
} group_operands;

INLINE void dot_step(tile_shape shape, const group_operands *group, int step,
                     vu32 partials[MOST_PANELS][MOST_TOKENS]) {
    vu32 codes[MOST_PANELS];
    UNROLLED
    for (int p = 0; p < shape.panels; p++) {
        codes[p] = shape.unpacked ? group->unpacked[p][step]
                                  : usable_codes(group->blocks[p], group->first_step + step);
    }
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            if (DOT_BY_LANE || (shape.panels == 1 && !SIGNED_CODES)) {
                partials[p][t] = dot_splat(partials[p][t], codes[p], group->x[t], step);
            } else {
                const vu32 x = splat_bytes(group->x[t] + 4 * step);
                partials[p][t] = SIGNED_CODES ? dot_signed(partials[p][t], codes[p], x)
                                              : dot(partials[p][t], codes[p], x);
            }
        }
    }
}

#if defined(MATRIX_DOT)
/* dot_group() on unpacked weights, for tokens t and t + 1. */
INLINE void dot_token_pair(tile_shape shape, const group_operands *group, int t,
                           vu32 totals[MOST_PANELS][MOST_TOKENS]) {
    const vu32 starts =
        BIAS != 0 ? low_halves(splat_word(*group->starts[t]), splat_word(*group->starts[t + 1]))
                  : splat_word(0);
    UNROLLED
    for (int p = 0; p < shape.panels; p++) {
        vu32 first_rows = starts;
        vu32 last_rows = starts;
        UNROLLED
        for (int step = 0; step < GROUP_STEPS; step += 2) {
            const vu32 x = load_token_pair(group->x[t] + 4 * step, group->x[t + 1] + 4 * step);
            first_rows = dot_matrix(first_rows, group->unpacked[p][step], x);
            last_rows = dot_matrix(last_rows, group->unpacked[p][step + 1], x);
        }
        totals[p][t] += low_halves(first_rows, last_rows) * group->scales[p];
        totals[p][t + 1] += high_halves(first_rows, last_rows) * group->scales[p];
    }
}
#endif

/* Adds each row's scale times its dot product with each token to `totals`. */
INLINE void dot_group(tile_shape shape, const group_operands *group,
                      vu32 totals[MOST_PANELS][MOST_TOKENS]) {
#if defined(MATRIX_DOT)
    if (shape.unpacked) {
        UNROLLED
        for (int t = 0; t < shape.tokens; t += 2) {
            dot_token_pair(shape, group, t, totals);
        }
        return;
    }
#endif
    UNROLLED
    for (int run = 0; run < GROUP_STEPS; run += RUN_STEPS) {
        vu32 partials[MOST_PANELS][MOST_TOKENS];
        UNROLLED
        for (int t = 0; t < shape.tokens; t++) {
            UNROLLED
            for (int p = 0; p < shape.panels; p++) {
                partials[p][t] = splat_word(BIAS != 0 ? *group->starts[t] : 0);
            }
        }
        UNROLLED
        for (int i = run; i < run + RUN_STEPS; i++) {
            /* Steps i and i + 4 are often the two nibbles of one word, so they are taken
             * together. */
            dot_step(shape, group, GROUP_STEPS == 8 ? i / 2 + i % 2 * 4 : i, partials);
        }
        UNROLLED
        for (int t = 0; t < shape.tokens; t++) {
            UNROLLED
            for (int p = 0; p < shape.panels; p++) {
                totals[p][t] += widen(partials[p][t], group->scales[p]);
            }
        }
    }
}

INLINE void clear_totals(tile_shape shape, vu32 totals[MOST_PANELS][MOST_TOKENS]) {
    UNROLLED
    for (int t = 0; t < shape.tokens; t++) {
        UNROLLED
        for (int p = 0; p < shape.panels; p++) {
            totals[p][t] = splat_word(0);
        }
    }
}
