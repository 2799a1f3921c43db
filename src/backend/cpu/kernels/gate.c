/* Activations and gated units. Each is built from e^-|x|, which cannot overflow. */
#include "backend/cpu/kernels/set.h"

INLINE vf32 decay_of(vf32 x) {
    return power_of_two((vf32)((vu32)x | 0x80000000) * QM_LOG2_E);
}

/* factor * sigmoid(x) */
INLINE vf32 times_sigmoid(vf32 factor, vf32 x) {
    const vf32 decay = decay_of(x);
    return choose(x < 0.0F, decay * factor, factor) / (1.0F + decay);
}

/* log(1 + e) is 2 atanh(e / (2 + e)), and that fraction is at most a third. */
INLINE vf32 softplus(vf32 x) {
    const vf32 decay = decay_of(x);
    const vf32 fraction = decay / (2.0F + decay);
    vf32 series = splat(0);
    UNROLLED
    for (int power = 13; power > 0; power -= 2) {
        series = multiply_add(series, fraction * fraction, splat(2.0F / (float)power));
    }
    return multiply_add(series, fraction, choose(x < 0.0F, splat(0), x));
}

/* A NaN stays one. */
INLINE vf32 at_most(vf32 x, float most) {
    return choose(x > most, splat(most), x);
}

INLINE vf32 gate(qm_activation activation, vf32 x, vf32 y, float soft_cap) {
    switch (activation) {
    case QM_ACTIVATION_SILU:
        return times_sigmoid(x, x) * y;
    case QM_ACTIVATION_GELU:
        return times_sigmoid(x, x * (QM_GELU_LINEAR + QM_GELU_CUBIC * x * x)) * y;
    case QM_ACTIVATION_SIGMOID:
        return times_sigmoid(y, x);
    case QM_ACTIVATION_LOG_SIGMOID:
        return -softplus(-x) * y;
    case QM_ACTIVATION_SOFTPLUS:
        return softplus(x) * y;
    case QM_ACTIVATION_SOFT_CAP:
        return cap_softly(x, soft_cap) * y;
    case QM_ACTIVATION_GPT_OSS:
        x = at_most(x, QM_GPT_OSS_LIMIT);
        y = -at_most(-at_most(y, QM_GPT_OSS_LIMIT), QM_GPT_OSS_LIMIT);
        return times_sigmoid(x, QM_GPT_OSS_SLOPE * x) * (y + 1.0F);
    default:
        return x * y;
    }
}

INLINE void gate_lanes(qm_activation activation, const qm_gate_call *call, size_t first,
                       size_t count) {
    const vf32 y = call->y != NULL ? load_first(call->y + first, count) : splat(call->every_y);
    const vf32 gated = gate(activation, load_first(call->x + first, count), y, call->soft_cap);
    store_first(call->out + first, gated * call->scale, count);
}

INLINE void gate_row(qm_activation activation, qm_gate_call call) {
    size_t first = 0;
    for (; first + LANES <= call.count; first += LANES) {
        gate_lanes(activation, &call, first, LANES);
    }
    if (first < call.count) {
        gate_lanes(activation, &call, first, call.count - first);
    }
}

/* The activations of feed-forward networks get loops of their own. */
void FOR_THIS_ISA(qm_gate)(const qm_gate_call *call) {
    switch (call->activation) {
    case QM_ACTIVATION_SILU:
        gate_row(QM_ACTIVATION_SILU, *call);
        break;
    case QM_ACTIVATION_GELU:
        gate_row(QM_ACTIVATION_GELU, *call);
        break;
    default:
        gate_row(call->activation, *call);
    }
}
