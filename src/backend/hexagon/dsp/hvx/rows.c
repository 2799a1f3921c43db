/* The kernels that work along one row of floats. A tail goes through the same code as the rest, so
 * an element's bits do not depend on where it is. */
#include "backend/hexagon/dsp/dsp.h"
#include "backend/hexagon/dsp/hvx/attention.h"
#include "backend/hexagon/dsp/hvx/floats.h"

static void rms_norm(const float *x, const float *gain, float epsilon, size_t count, float *out) {
    vi32 squares = {0};
    for (size_t i = 0; i < count; i += QM_HVX_LANES) {
        const wide values = wide_of(load_floats(x + i, count - i));
        squares = accumulate(squares, times(values, values));
    }
    const wide scale =
        wide_constant(1 / __builtin_sqrtf(sum_of_floats(squares) / (float)count + epsilon));
    for (size_t i = 0; i < count; i += QM_HVX_LANES) {
        const wide scaled = times(wide_of(load_floats(x + i, count - i)), scale);
        const wide gains = wide_of(load_floats(gain + i, count - i));
        store_floats(out + i, floats_of(times(scaled, gains)), count - i);
    }
}

/* Scalar, so that sums follow IEEE. `out` may be an input, so the compiler will not move a load
 * ahead of a store, and the loop does that itself. */
static void add(const float *a, const float *b, size_t count, float *out) {
    enum { STEP = 8 };
    size_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        float sums[STEP];
        UNROLLED
        for (size_t j = 0; j < STEP; j++) {
            sums[j] = a[i + j] + b[i + j];
        }
        UNROLLED
        for (size_t j = 0; j < STEP; j++) {
            out[i + j] = sums[j];
        }
    }
    for (; i < count; i++) {
        out[i] = a[i] + b[i];
    }
}

static void add_scaled(const float *x, float scale, size_t count, float *sums) {
    const wide factor = wide_constant(scale);
    for (size_t i = 0; i < count; i += QM_HVX_LANES) {
        const wide terms = times(wide_of(load_floats(x + i, count - i)), factor);
        store_floats(sums + i, accumulate(load_floats(sums + i, count - i), terms), count - i);
    }
}

INLINE wide sigmoid(wide x) {
    const wide one = wide_constant(1);
    const wide decay = decay_of(times(x, wide_constant(QM_LOG2_E)));
    return times(choose_wide(is_above(splat(0), x.mantissa), decay, one),
                 reciprocal(plus(one, decay)));
}

/* Floats that are not negative have the order of their bits. */
INLINE vi32 at_most(vi32 floats, float most) {
    return keeping_nans(floats, lesser(floats, splat(qm_float_bits(most))));
}

INLINE wide gelu(wide x) {
    const wide cubic = times(times(x, x), wide_constant(QM_GELU_CUBIC));
    return times(x, sigmoid(times(x, plus(cubic, wide_constant(QM_GELU_LINEAR)))));
}

INLINE wide gpt_oss(vi32 x_floats, vi32 y_floats) {
    const wide x = wide_of(at_most(x_floats, QM_GPT_OSS_LIMIT));
    const wide y =
        wide_of(at_most(y_floats & INT32_MAX, QM_GPT_OSS_LIMIT) | (y_floats & ~INT32_MAX));
    return times(times(x, sigmoid(times(x, wide_constant(QM_GPT_OSS_SLOPE)))),
                 plus(y, wide_constant(1)));
}

INLINE wide gated(qm_activation activation, vi32 x_floats, vi32 y_floats, float soft_cap) {
    const wide x = wide_of(x_floats);
    const wide y = wide_of(y_floats);
    switch (activation) {
    case QM_ACTIVATION_SILU:
        return times(times(x, y), sigmoid(x));
    case QM_ACTIVATION_GELU:
        return times(gelu(x), y);
    case QM_ACTIVATION_SIGMOID:
        return times(sigmoid(x), y);
    case QM_ACTIVATION_SOFT_CAP:
        return times(cap_softly(x, soft_cap), y);
    case QM_ACTIVATION_GPT_OSS:
        return gpt_oss(x_floats, y_floats);
    default:
        return times(x, y);
    }
}

INLINE void gate_row(qm_activation activation, qm_gate_call call) {
    const wide scale = wide_constant(call.scale);
    for (size_t i = 0; i < call.count; i += QM_HVX_LANES) {
        const size_t left = call.count - i;
        const vi32 x = load_floats(call.x + i, left);
        const vi32 y = call.y ? load_floats(call.y + i, left) : splat(qm_float_bits(call.every_y));
        const wide result = times(gated(activation, x, y, call.soft_cap), scale);
        store_floats(call.out + i, keeping_nans(x, floats_of(result)), left);
    }
}

/* The two activations with a logarithm stay scalar: models use them on one number for each head. */
static void gate(const qm_gate_call *call) {
    switch (call->activation) {
    case QM_ACTIVATION_SILU:
        gate_row(QM_ACTIVATION_SILU, *call);
        break;
    case QM_ACTIVATION_LOG_SIGMOID:
    case QM_ACTIVATION_SOFTPLUS:
        qm_vectors_portable.gate(call);
        break;
    default:
        gate_row(call->activation, *call);
    }
}

INLINE void turn(vi32 *a, vi32 *b, const qm_angles *angles, size_t first) {
    const wide cosine = wide_of(load_floats(angles->cosines + first, QM_HVX_LANES));
    const wide sine = wide_of(load_floats(angles->sines + first, QM_HVX_LANES));
    const wide x = wide_of(*a);
    const wide y = wide_of(*b);
    *a = floats_of(plus(times(x, cosine), negated(times(y, sine))));
    *b = floats_of(plus(times(x, sine), times(y, cosine)));
}

static void rotate_halves(const float *x, const qm_angles *angles, size_t pairs, size_t gap,
                          float *out) {
    for (size_t i = 0; i < pairs; i += QM_HVX_LANES) {
        vi32 a = load_floats(x + i, pairs - i);
        vi32 b = load_floats(x + i + gap, pairs - i);
        turn(&a, &b, angles, i);
        store_floats(out + i, a, pairs - i);
        store_floats(out + i + gap, b, pairs - i);
    }
}

static void rotate_adjacent(const float *x, const qm_angles *angles, size_t count, float *out) {
    for (size_t i = 0; i < count; i += 2 * QM_HVX_LANES) {
        const size_t second = i + QM_HVX_LANES;
        const vi32 high = second < count ? load_floats(x + second, count - second) : (vi32){0};
        const HVX_VectorPair apart = Q6_W_vdeal_VVR(high, load_floats(x + i, count - i), -4);
        vi32 a = Q6_V_lo_W(apart);
        vi32 b = Q6_V_hi_W(apart);
        turn(&a, &b, angles, i / 2);
        const HVX_VectorPair together = Q6_W_vshuff_VVR(b, a, -4);
        store_floats(out + i, Q6_V_lo_W(together), count - i);
        if (second < count) {
            store_floats(out + second, Q6_V_hi_W(together), count - second);
        }
    }
}

static void rotate(const float *x, const qm_angles *angles, size_t pairs, size_t gap, float *out) {
    if (gap != 0) {
        rotate_halves(x, angles, pairs, gap, out);
    } else {
        rotate_adjacent(x, angles, 2 * pairs, out);
    }
}

static void to_cache(const float *x, size_t count, qm_type type, uint8_t *row) {
    if (type != QM_TYPE_F16) {
        qm_vectors_portable.to_cache(x, count, type, row);
        return;
    }
    for (size_t i = 0; i < count; i += 2 * QM_HVX_LANES) {
        const size_t second = qm_min(i + QM_HVX_LANES, count - 1);
        const vi32 halves = Q6_Vh_vpacke_VwVw(halves_of(load_floats(x + second, count - second)),
                                              halves_of(load_floats(x + i, count - i)));
        store_bytes(row + 2 * i, halves, qm_min(QM_HVX_BYTES, 2 * (count - i)));
    }
}

void qm_hvx_find_vectors(qm_vector_code *code) {
    *code = qm_vectors_portable;
    code->rms_norm = rms_norm;
    code->gate = gate;
    code->add = add;
    code->add_scaled = add_scaled;
    code->to_cache = to_cache;
    code->rotate = rotate;
    code->attend = qm_hvx_attend;
    code->merge = qm_hvx_merge;
}
