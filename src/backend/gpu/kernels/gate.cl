/* Activations and gated units. A thread takes an element. */

FUNCTION float sigmoid_of(float x) {
    return 1 / (1 + exp(-x));
}

/* log(1 + e) is 2 atanh(e / (2 + e)), and that fraction is at most a third. */
FUNCTION float softplus(float x) {
    const float decay = exp(-fabs(x));
    const float fraction = decay / (2 + decay);
    float series = 0;
    UNROLLED
    for (int power = 13; power > 0; power -= 2) {
        series = fma(series, fraction * fraction, 2 / (float)power);
    }
    return fma(series, fraction, fmax(x, 0.0F));
}

/* A NaN stays one. */
FUNCTION float at_most(float x, float most) {
    return x > most ? most : x;
}

FUNCTION float gate_element(uint activation, float x, float y, float soft_cap) {
    switch (activation) {
    case QM_GPU_SILU:
        return x * sigmoid_of(x) * y;
    case QM_GPU_GELU:
        return x * sigmoid_of(x * (QM_GELU_LINEAR + QM_GELU_CUBIC * x * x)) * y;
    case QM_GPU_SIGMOID:
        return sigmoid_of(x) * y;
    case QM_GPU_LOG_SIGMOID:
        return -softplus(-x) * y;
    case QM_GPU_SOFTPLUS:
        return softplus(x) * y;
    case QM_GPU_SOFT_CAP:
        return cap_softly(x, soft_cap) * y;
    case QM_GPU_GPT_OSS:
        x = at_most(x, QM_GPT_OSS_LIMIT);
        y = -at_most(-at_most(y, QM_GPT_OSS_LIMIT), QM_GPT_OSS_LIMIT);
        return x * sigmoid_of(QM_GPT_OSS_SLOPE * x) * (y + 1);
    default:
        return x * y;
    }
}

FUNCTION void gate(const operation *op) {
    const place at = output_place(op);
    if (!at.exists) {
        return;
    }
    const qm_gpu_operand *factors = &op->args->in[QM_GATE_Y];
    float y = 1;
    if (factors->present) {
        const uint row = row_count(factors) == 1 ? 0 : at.row;
        y = input_row(op, QM_GATE_Y, row)[factors->shape[0] == 1 ? 0 : at.item];
    }
    const float x = input_row(op, QM_GATE_X, at.row)[at.item];
    output_row(op, at.row)[at.item] =
        gate_element(op->args->activation, x, y, op->args->soft_cap) * op->args->scale;
}

FUNCTION void swiglu(const operation *op) {
    const place at = output_place(op);
    if (at.exists) {
        output_row(op, at.row)[at.item] =
            gate_element(QM_GPU_SILU, input_row(op, QM_GATE_X, at.row)[at.item],
                         input_row(op, QM_GATE_Y, at.row)[at.item], 0);
    }
}
