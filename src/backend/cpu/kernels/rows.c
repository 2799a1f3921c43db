/* The kernels that work along one row of floats. A tail goes through the same vector code as the
 * rest, so an element's bits do not depend on where it is. */
#include "backend/cpu/kernels/set.h"

/* Combines vectors of two rows, with one number that is the same for all. */
typedef vf32 (*combiner)(vf32 a, vf32 b, float number);

INLINE void combine_rows(combiner combine, const float *a, const float *b, float number,
                         size_t count, float *out) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        store(out + i, combine(load(a + i), load(b + i), number));
    }
    if (i < count) {
        const size_t left = count - i;
        store_first(out + i, combine(load_first(a + i, left), load_first(b + i, left), number),
                    left);
    }
}

static inline vf32 scaled_product(vf32 x, vf32 gain, float scale) {
    return x * scale * gain;
}

static void rms_norm(const float *x, const float *gain, float epsilon, size_t count, float *out) {
    enum { CHAINS = 4 };
    vf32 squares[CHAINS] = {0};
    size_t i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        UNROLLED
        for (int chain = 0; chain < CHAINS; chain++) {
            const vf32 values = load(x + i + chain * LANES);
            squares[chain] = multiply_add(values, values, squares[chain]);
        }
    }
    vf32 total = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    for (; i < count; i += LANES) {
        const vf32 values = load_first(x + i, qm_min(LANES, count - i));
        total = multiply_add(values, values, total);
    }
    const float rms = __builtin_sqrtf(sum_of_lanes(total)[0] / (float)count + epsilon);
    combine_rows(scaled_product, x, gain, 1 / rms, count, out);
}

static inline vf32 plus_scaled(vf32 sum, vf32 x, float scale) {
    return multiply_add(x, splat(scale), sum);
}

static void add(const float *a, const float *b, size_t count, float *out) {
    combine_rows(plus_scaled, a, b, 1, count, out);
}

static void add_scaled(const float *x, float scale, size_t count, float *sums) {
    combine_rows(plus_scaled, sums, x, scale, count, sums);
}

static void to_halves(const float *x, size_t count, uint8_t *halves) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        store_halves(halves + 2 * i, load(x + i));
    }
    if (i < count) {
        uint8_t last[2 * LANES];
        store_halves(last, load_first(x + i, count - i));
        __builtin_memcpy(halves + 2 * i, last, 2 * (count - i));
    }
}

/* A NaN gives the block a scale of NaN: as integers, NaNs are above all magnitudes. */
static void to_q8_0_block(const float *x, uint8_t *block) {
    vi32 magnitudes = {0};
    UNROLLED
    for (size_t i = 0; i < QM_Q8_0_SIZE; i += LANES) {
        magnitudes = greater_words(magnitudes, (vi32)(load_words(x + i) & 0x7FFFFFFF));
    }
    const float greatest = ((vf32)greatest_of_lanes(magnitudes))[0];
    const float inverse = greatest >= QM_LEAST_ACTIVATION ? 127 / greatest : 0;
    to_halves(&(float){greatest / 127}, 1, block);
    UNROLLED
    for (size_t i = 0; i < QM_Q8_0_SIZE; i += LANES) {
        store_low_bytes((int8_t *)block + QM_Q8_0_CODES_AT + i,
                        (vu32)(load(x + i) * inverse + ROUNDING_MAGIC));
    }
}

static void to_cache(const float *x, size_t count, qm_type type, uint8_t *row) {
    if (type == QM_TYPE_F16) {
        to_halves(x, count, row);
    } else if (type == QM_TYPE_F32) {
        __builtin_memcpy(row, x, count * sizeof *x);
    } else {
        for (size_t block = 0; block < count / QM_Q8_0_SIZE; block++) {
            to_q8_0_block(x + block * QM_Q8_0_SIZE, row + block * QM_Q8_0_BYTES);
        }
    }
}

static float exponential(float x) {
    return power_of_two(splat(x * QM_LOG2_E))[0];
}

/* Taylor's series in x^2, highest term first. */
INLINE vf32 series(const float coefficients[6], vf32 square) {
    vf32 sum = splat(coefficients[0]);
    UNROLLED
    for (int i = 1; i < 6; i++) {
        sum = multiply_add(sum, square, splat(coefficients[i]));
    }
    return sum;
}

/* An angle can be a million radians, so whole quarter turns are taken off in double precision. */
static void find_angles(const float *frequencies, size_t pairs, float position, float scale,
                        qm_angles *angles) {
    typedef double vf64 __attribute__((vector_size(2 * VECTOR_BYTES)));
    typedef uint64_t vu64 __attribute__((vector_size(2 * VECTOR_BYTES)));
    static const float sine_terms[6] = {-1 / 39916800.0F, 1 / 362880.0F, -1 / 5040.0F,
                                        1 / 120.0F,       -1 / 6.0F,     1};
    static const float cosine_terms[6] = {-1 / 3628800.0F, 1 / 40320.0F, -1 / 720.0F,
                                          1 / 24.0F,       -1 / 2.0F,    1};
    const double quarter_turn = 1.5707963267948966;
    const double rounding_magic = 0x1.8p52;
    for (size_t i = 0; i < pairs; i += LANES) {
        const vf32 angle = load_first(frequencies + i, qm_min(LANES, pairs - i)) * position;
        const vf64 exact = __builtin_convertvector(angle, vf64);
        const vf64 shifted = exact * (1 / quarter_turn) + rounding_magic;
        const vu32 quarters = __builtin_convertvector((vu64)shifted, vu32);
        const vf32 rest =
            __builtin_convertvector(exact - (shifted - rounding_magic) * quarter_turn, vf32);
        const vf32 sine = series(sine_terms, rest * rest) * rest * scale;
        const vf32 cosine = series(cosine_terms, rest * rest) * scale;
        const vi32 odd = (quarters & 1) != 0;
        store(angles->sines + i, (vf32)((vu32)choose(odd, cosine, sine) ^ (quarters & 2) << 30));
        store(angles->cosines + i,
              (vf32)((vu32)choose(odd, sine, cosine) ^ ((quarters + 1) & 2) << 30));
    }
}

INLINE void rotate_halves(const float *x, const qm_angles *angles, size_t i, size_t count,
                          size_t gap, float *out) {
    const vf32 a = load_first(x + i, count);
    const vf32 b = load_first(x + i + gap, count);
    const vf32 cosine = load(angles->cosines + i);
    const vf32 sine = load(angles->sines + i);
    store_first(out + i, a * cosine - b * sine, count);
    store_first(out + i + gap, a * sine + b * cosine, count);
}

/* LANES / 2 pairs, each angle in two lanes. */
INLINE void rotate_adjacent(const float *x, const qm_angles *angles, size_t i, size_t count,
                            float *out) {
    vf32 cosine;
    vf32 sine;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        cosine[lane] = angles->cosines[i + lane / 2];
        sine[lane] = angles->sines[i + lane / 2];
    }
    const vf32 values = load_first(x + 2 * i, 2 * count);
    const vu32 first_of_pair = (vu32)(~lane_indices() & 1) << 31;
    const vf32 partners = (vf32)(swap_lanes((vu32)values, 1) ^ first_of_pair);
    store_first(out + 2 * i, values * cosine + partners * sine, 2 * count);
}

static void rotate(const float *x, const qm_angles *angles, size_t pairs, size_t gap, float *out) {
    size_t i = 0;
    if (gap != 0) {
        for (; i + LANES <= pairs; i += LANES) {
            rotate_halves(x, angles, i, LANES, gap, out);
        }
        if (i < pairs) {
            rotate_halves(x, angles, i, pairs - i, gap, out);
        }
        return;
    }
    for (; i + LANES / 2 <= pairs; i += LANES / 2) {
        rotate_adjacent(x, angles, i, LANES / 2, out);
    }
    if (i < pairs) {
        rotate_adjacent(x, angles, i, pairs - i, out);
    }
}

const qm_vector_code FOR_THIS_ISA(qm_vectors) = {
    .rms_norm = rms_norm,
    .gate = FOR_THIS_ISA(qm_gate),
    .add = add,
    .add_scaled = add_scaled,
    .to_cache = to_cache,
    .exp = exponential,
    .angles = find_angles,
    .rotate = rotate,
    .attend = FOR_THIS_ISA(qm_attend),
    .merge = FOR_THIS_ISA(qm_merge),
    .convolve = FOR_THIS_ISA(qm_convolve),
    .delta_rule = FOR_THIS_ISA(qm_delta_rule),
};
