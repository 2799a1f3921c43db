/* The table of encoders. A type need not have one. They are apart from the table of types so that a
 * device can link the dequantizers alone. */
#include "format/encode.h"

#include "base/common.h"
#include "format/layouts.h"
#include "format/rows.h"

#include <math.h>
#include <string.h>

QM_SPECIALISED void narrow(uint16_t (*convert)(float), const float *values, size_t count,
                           uint8_t *row) {
    size_t done = 0;
    for (; count - done >= QM_VECTOR_STEP; done += QM_VECTOR_STEP) {
        uint16_t converted[QM_VECTOR_STEP];
        for (size_t i = 0; i < QM_VECTOR_STEP; i++) {
            converted[i] = convert(values[done + i]);
        }
        memcpy(row + 2 * done, converted, sizeof converted);
    }
    for (; done < count; done++) {
        qm_store_u16(row + 2 * done, convert(values[done]));
    }
}

static bool encode_float(const qm_encoder *encoder, const float *values, size_t count,
                         uint8_t *row) {
    if (encoder->format->type == QM_TYPE_F16) {
        narrow(qm_float_to_half, values, count, row);
    } else if (encoder->format->type == QM_TYPE_BF16) {
        narrow(qm_float_to_bfloat, values, count, row);
    } else {
        memcpy(row, values, count * sizeof *values);
    }
    return true;
}

/* An effort is {least stretch, most stretch, tries, both ends, refinements, radius}. The simplest
 * formats get one least-squares fit, as ggml spends next to no time on them. */
static const qm_encoder encoders[] = {
    {&qm_format_f32, .encode = encode_float},
    {&qm_format_f16, .encode = encode_float},
    {&qm_format_bf16, .encode = encode_float},
    {&qm_format_q4_0, {.tries = 0}, qm_encode_single},
    {&qm_format_q4_1, {.tries = 0}, qm_encode_single},
    {&qm_format_q5_0, {.tries = 0}, qm_encode_single},
    {&qm_format_q5_1, {.tries = 0}, qm_encode_single},
    {&qm_format_q8_0, {.tries = 0}, qm_encode_single},
    {&qm_format_q2_k, {0.9F, 1.5F, 6, false, 1, 1}, qm_encode_grouped},
    {&qm_format_q3_k, {0.85F, 1.15F, 4, false, 0, 1}, qm_encode_grouped},
    {&qm_format_q4_k, {0.92F, 1.14F, 15, false, 1, 2}, qm_encode_grouped},
    {&qm_format_q5_k, {0.94F, 1.05F, 9, false, 1, 2}, qm_encode_grouped},
    {&qm_format_q6_k, {0.85F, 1.02F, 12, false, 0, 2}, qm_encode_grouped},
    {&qm_format_iq4_nl, {0.82F, 1.15F, 8, true, 1, 0}, qm_encode_single},
    {&qm_format_iq4_xs, {0.82F, 1.15F, 8, true, 1, 1}, qm_encode_grouped},
    {&qm_format_mxfp4, {.tries = 0}, qm_encode_exponent},
    {&qm_format_tq3_1s, {0.55F, 1.3F, 10, false, 2, 0}, qm_encode_rotated},
    {&qm_format_tq4_1s, {0.45F, 1.15F, 14, false, 2, 0}, qm_encode_rotated},
};

static qm_status explain_refusal(const qm_format *format, const float *values, size_t count) {
    float peak = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) {
            return QM_FAIL(QM_ERR_DATA, "value %zu is %s, and %s holds only finite numbers", i,
                           isnan(values[i]) ? "NaN" : "infinite", format->name);
        }
        peak = fabsf(values[i]) > fabsf(peak) ? values[i] : peak;
    }
    return QM_FAIL(QM_ERR_DATA, "the value %g is too large for the scales of %s", peak,
                   format->name);
}

static const qm_encoder *encoder_of(qm_type type) {
    for (size_t i = 0; i < QM_COUNT(encoders); i++) {
        if (encoders[i].format->type == type) {
            return &encoders[i];
        }
    }
    return NULL;
}

bool qm_type_supported(qm_type type) {
    return encoder_of(type) != NULL;
}

qm_status qm_encode_row(qm_type type, const float *values, size_t count, void *row) {
    const qm_format *format = NULL;
    QM_TRY(qm_check_row(type, count, row, values, &format));
    const qm_encoder *encoder = encoder_of(type);
    if (encoder == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "qmill only reads %s: it has no encoder for that type",
                       format->name);
    }
    const bool held = count == 0 || encoder->encode(encoder, values, count, row);
    return held ? QM_OK : explain_refusal(format, values, count);
}
