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

static bool encode_float(const qm_format *format, const qm_effort *effort, qm_values values,
                         uint8_t *row) {
    (void)effort;
    if (format->type == QM_TYPE_F16) {
        narrow(qm_float_to_half, values.at, values.count, row);
    } else if (format->type == QM_TYPE_BF16) {
        narrow(qm_float_to_bfloat, values.at, values.count, row);
    } else {
        memcpy(row, values.at, values.count * sizeof *values.at);
    }
    return true;
}

/* An effort is {least stretch, most stretch, tries, both ends, refinements, radius, emphasis}.
 * Without an importance the simplest formats get one least-squares fit, as ggml spends next to no
 * time on them. */
static const qm_encoder encoders[] = {
    {&qm_format_f32, encode_float},
    {&qm_format_f16, encode_float},
    {&qm_format_bf16, encode_float},
    {&qm_format_q4_0, qm_encode_single, {.tries = 0}, {0.75F, 1.25F, 16, true, 1}},
    {&qm_format_q4_1, qm_encode_single, {.tries = 0}, {0.88F, 1.25F, 36, false, 2}},
    {&qm_format_q5_0, qm_encode_single, {.tries = 0}, {0.85F, 1.12F, 16, true, 1}},
    {&qm_format_q5_1, qm_encode_single, {.tries = 0}, {0.92F, 1.12F, 36, false, 2}},
    {&qm_format_q8_0, qm_encode_single, {.tries = 0}, {0.95F, 1.0F, 8, false, 0}},
    {&qm_format_q2_k,
     qm_encode_grouped,
     {0.9F, 1.5F, 6, false, 1, 1},
     {0.8F, 1.8F, 24, false, 2, 2}},
    {&qm_format_q3_k,
     qm_encode_grouped,
     {0.85F, 1.15F, 4, false, 0, 1, 0.2F},
     {0.7F, 1.4F, 12, true, 1, 2}},
    {&qm_format_q4_k,
     qm_encode_grouped,
     {0.92F, 1.14F, 15, false, 1, 2},
     {0.88F, 1.25F, 36, false, 2, 2}},
    {&qm_format_q5_k,
     qm_encode_grouped,
     {0.94F, 1.05F, 9, false, 1, 2},
     {0.92F, 1.12F, 36, false, 2, 2}},
    {&qm_format_q6_k,
     qm_encode_grouped,
     {0.85F, 1.02F, 12, false, 0, 2},
     {0.82F, 1.05F, 24, false, 1, 3}},
    {&qm_format_iq4_nl,
     qm_encode_single,
     {0.82F, 1.15F, 8, true, 1, 0, 0.3F},
     {0.72F, 1.25F, 16, true, 1}},
    {&qm_format_iq4_xs,
     qm_encode_grouped,
     {0.82F, 1.15F, 8, true, 1, 1},
     {0.72F, 1.25F, 16, true, 1, 2}},
    {&qm_format_iq3_s,
     qm_encode_lattice,
     {0.8F, 1.2F, 6, false, 1, 0, 0.3F},
     {0.75F, 1.3F, 10, false, 1}},
    {&qm_format_iq3_xxs,
     qm_encode_lattice,
     {0.75F, 1.2F, 6, false, 1, 0, 0.3F},
     {0.7F, 1.3F, 10, false, 1}},
    {&qm_format_iq2_s,
     qm_encode_lattice,
     {0.75F, 1.3F, 6, false, 1, 0, 0.3F},
     {0.65F, 1.5F, 10, false, 1}},
    {&qm_format_iq2_xs,
     qm_encode_lattice,
     {0.75F, 1.3F, 6, false, 1, 0, 0.3F},
     {0.65F, 1.5F, 10, false, 1}},
    {&qm_format_mxfp4, qm_encode_exponent},
    {&qm_format_tq3_1s, qm_encode_rotated, {0.55F, 1.3F, 10, false, 2}, {0.55F, 1.3F, 16, true, 2}},
    {&qm_format_tq4_1s,
     qm_encode_rotated,
     {0.45F, 1.15F, 14, false, 2},
     {0.45F, 1.15F, 28, false, 2}},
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

qm_status qm_find_encoder(qm_type type, size_t count, const qm_encoder **encoder) {
    const qm_format *format = NULL;
    QM_TRY(qm_find_row_format(type, count, &format));
    *encoder = encoder_of(type);
    if (*encoder == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "qmill only reads %s: it has no encoder for that type",
                       format->name);
    }
    return QM_OK;
}

qm_status qm_encode_values(const qm_encoder *encoder, qm_values values, uint8_t *row) {
    const qm_effort *effort = values.importance ? &encoder->calibrated_effort : &encoder->effort;
    const bool held = values.count == 0 || encoder->encode(encoder->format, effort, values, row);
    return held ? QM_OK : explain_refusal(encoder->format, values.at, values.count);
}

qm_status qm_encode_row(qm_type type, const float *values, size_t count, void *row) {
    const qm_encoder *encoder = NULL;
    QM_TRY(qm_find_encoder(type, count, &encoder));
    QM_TRY(qm_check_row_pointers(count, row, values));
    return qm_encode_values(encoder, (qm_values){values, NULL, count}, row);
}
