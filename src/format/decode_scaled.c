/* One decoder for all the formats of layouts.h, which the compiler specialises for each. */
#include "format/decode.h"
#include "format/format.h"
#include "format/layouts.h"

/* Each group's scale, and the term that is added to its products. */
QM_SPECIALISED void read_groups(const qm_layout *layout, const uint8_t *block, float *scales,
                                float *offsets) {
    const bool has_offset = qm_layout_has_offset(layout);
    const float scale = layout->exponent_scale
                            ? qm_mxfp4_scale(block[layout->scale_at])
                            : qm_half_to_float(qm_load_u16(block + layout->scale_at));
    const float offset = has_offset ? qm_half_to_float(qm_load_u16(block + layout->offset_at)) : 0;
    if (layout->groups == 1) {
        scales[0] = scale;
        offsets[0] = offset;
        return;
    }
    int8_t multipliers[2 * QM_MAX_GROUPS];
    if (layout->multipliers.low.width == 6) {
        qm_six_bit_read(block + layout->multipliers.low.at, multipliers);
    } else {
        qm_field_read(layout->multipliers, block, qm_layout_multiplier_count(layout), multipliers);
    }
    for (size_t group = 0; group < layout->groups; group++) {
        scales[group] = scale * multipliers[group];
        offsets[group] = has_offset ? -(offset * multipliers[layout->groups + group]) : 0;
    }
}

QM_SPECIALISED void decode_block(const qm_layout *layout, const uint8_t *restrict block,
                                 float *restrict values) {
    float scales[QM_MAX_GROUPS];
    float offsets[QM_MAX_GROUPS];
    read_groups(layout, block, scales, offsets);

    int8_t levels[QM_MAX_BLOCK_SIZE];
    qm_field_read(layout->codes, block, layout->size, levels);
    if (layout->codebook != NULL) {
        for (size_t i = 0; i < layout->size; i++) {
            levels[i] = layout->codebook[levels[i]];
        }
    }

    const size_t group_size = layout->size / layout->groups;
    for (size_t group = 0; group < layout->groups; group++) {
        const size_t first = group * group_size;
        for (size_t i = 0; i < group_size; i++) {
            /* Adding an offset of zero would turn -0 into +0. */
            const float product = scales[group] * levels[first + i];
            values[first + i] = qm_layout_has_offset(layout) ? product + offsets[group] : product;
        }
    }
}

QM_SPECIALISED void decode(const qm_layout *layout, const uint8_t *blocks, size_t block_count,
                           float *values) {
    for (size_t i = 0; i < block_count; i++) {
        decode_block(layout, blocks + i * layout->bytes, values + i * layout->size);
    }
}

void qm_decode_q4_0(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q4_0, blocks, block_count, values);
}

void qm_decode_q4_1(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q4_1, blocks, block_count, values);
}

void qm_decode_q5_0(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q5_0, blocks, block_count, values);
}

void qm_decode_q5_1(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q5_1, blocks, block_count, values);
}

void qm_decode_q8_0(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q8_0, blocks, block_count, values);
}

void qm_decode_q2_k(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q2_k, blocks, block_count, values);
}

void qm_decode_q3_k(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q3_k, blocks, block_count, values);
}

void qm_decode_q4_k(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q4_k, blocks, block_count, values);
}

void qm_decode_q5_k(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q5_k, blocks, block_count, values);
}

void qm_decode_q6_k(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_q6_k, blocks, block_count, values);
}

void qm_decode_iq4_nl(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_iq4_nl, blocks, block_count, values);
}

void qm_decode_iq4_xs(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_iq4_xs, blocks, block_count, values);
}

void qm_decode_mxfp4(const uint8_t *blocks, size_t block_count, float *values) {
    decode(&qm_layout_mxfp4, blocks, block_count, values);
}
