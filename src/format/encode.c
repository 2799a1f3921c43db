/* The table of encoders. It is apart from the format table so that a device can link the decoders
 * alone. */
#include "format/encode.h"

#include "base/common.h"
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
    if (encoder->type == QM_TYPE_F16) {
        narrow(qm_float_to_half, values, count, row);
    } else if (encoder->type == QM_TYPE_BF16) {
        narrow(qm_float_to_bfloat, values, count, row);
    } else {
        memcpy(row, values, count * sizeof *values);
    }
    return true;
}

/* An effort is {least stretch, most stretch, tries, both ends, refinements, radius}. The simplest
 * formats get one least-squares fit, as ggml spends next to no time on them. */
static const qm_encoder encoders[] = {
    {QM_TYPE_F32, .encode = encode_float},
    {QM_TYPE_F16, .encode = encode_float},
    {QM_TYPE_BF16, .encode = encode_float},
    {QM_TYPE_Q4_0, {.tries = 0}, qm_encode_single},
    {QM_TYPE_Q4_1, {.tries = 0}, qm_encode_single},
    {QM_TYPE_Q5_0, {.tries = 0}, qm_encode_single},
    {QM_TYPE_Q5_1, {.tries = 0}, qm_encode_single},
    {QM_TYPE_Q8_0, {.tries = 0}, qm_encode_single},
    {QM_TYPE_Q2_K, {0.9F, 1.5F, 6, false, 1, 1}, qm_encode_grouped},
    {QM_TYPE_Q3_K, {0.85F, 1.15F, 4, false, 0, 1}, qm_encode_grouped},
    {QM_TYPE_Q4_K, {0.92F, 1.14F, 15, false, 1, 2}, qm_encode_grouped},
    {QM_TYPE_Q5_K, {0.94F, 1.05F, 9, false, 1, 2}, qm_encode_grouped},
    {QM_TYPE_Q6_K, {0.85F, 1.02F, 12, false, 0, 2}, qm_encode_grouped},
    {QM_TYPE_IQ4_NL, {0.82F, 1.15F, 8, true, 1, 0}, qm_encode_single},
    {QM_TYPE_IQ4_XS, {0.82F, 1.15F, 8, true, 1, 1}, qm_encode_grouped},
    {QM_TYPE_MXFP4, {.tries = 0}, qm_encode_exponent},
    {QM_TYPE_TQ3_1S, {0.55F, 1.3F, 10, false, 2, 0}, qm_encode_turbo},
    {QM_TYPE_TQ4_1S, {0.45F, 1.15F, 14, false, 2, 0}, qm_encode_turbo},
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

qm_status qm_encode_row(qm_type type, const float *values, size_t count, void *row) {
    const qm_format *format = NULL;
    QM_TRY(qm_check_row(type, count, row, values, &format));
    for (size_t i = 0; i < QM_COUNT(encoders); i++) {
        if (encoders[i].type == type) {
            const bool held = count == 0 || encoders[i].encode(&encoders[i], values, count, row);
            return held ? QM_OK : explain_refusal(format, values, count);
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED, "type %s has no encoder", format->name);
}
