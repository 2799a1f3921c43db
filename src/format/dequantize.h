/* The one dequantizer of all quantized formats. Given a constant from layouts.h, it compiles to
 * code for just that format. Freestanding. */
#ifndef QM_FORMAT_DEQUANTIZE_H
#define QM_FORMAT_DEQUANTIZE_H

#include "format/format.h"
#include "format/rotation.h"

QM_SPECIALISED float qm_read_scale(const qm_format *format, const uint8_t *block, size_t index) {
    const uint8_t *scales = block + format->scale_at;
    if (format->scale_kind != QM_SCALE_HALF) {
        return format->scale_kind == QM_SCALE_EXPONENT ? qm_exponent_scale(scales[index])
                                                       : qm_e4m3_scale(scales[index]);
    }
    if (format->lattice == NULL || format->lattice->scale.width == 0) {
        return qm_half_to_float(qm_load_u16(scales + 2 * index));
    }
    uint32_t half = 0;
    for (size_t nibble = 0; nibble < 4; nibble++) {
        half |= qm_series_read(format->lattice->scale, block, nibble) << 4 * nibble;
    }
    return qm_half_to_float((uint16_t)half);
}

/* Each group's scale, and the term that is added to its products. */
QM_SPECIALISED void qm_read_groups(const qm_format *format, const uint8_t *block, float *scales,
                                   float *offsets) {
    const bool has_offset = qm_format_has_offset(format);
    const float scale = qm_read_scale(format, block, 0);
    const float offset = has_offset ? qm_half_to_float(qm_load_u16(block + format->offset_at)) : 0;
    if (format->lattice != NULL) {
        for (size_t group = 0; group < format->groups; group++) {
            const uint32_t multiplier = qm_series_read(format->lattice->multipliers, block, group);
            scales[group] = scale * format->lattice->unit * (float)(2 * multiplier + 1);
            offsets[group] = 0;
        }
        return;
    }
    if (!qm_format_has_multipliers(format)) {
        for (size_t group = 0; group < format->groups; group++) {
            scales[group] = group == 0 ? scale : qm_read_scale(format, block, group);
            offsets[group] = offset;
        }
        return;
    }
    int8_t multipliers[2 * QM_MAX_GROUPS];
    if (format->multipliers.low.width == 6) {
        qm_six_bit_read(block + format->multipliers.low.at, multipliers);
    } else {
        qm_field_read(format->multipliers, block, qm_format_multiplier_count(format), multipliers);
    }
    for (size_t group = 0; group < format->groups; group++) {
        scales[group] = scale * multipliers[group];
        offsets[group] = has_offset ? -(offset * multipliers[format->groups + group]) : 0;
    }
}

QM_SPECIALISED void qm_read_codes(const qm_format *format, const uint8_t *block, int8_t *codes) {
    if (format->lattice != NULL) {
        for (size_t octet = 0; octet < format->block_size / QM_OCTET; octet++) {
            qm_lattice_read(format->lattice, block, octet, codes + QM_OCTET * octet);
        }
    } else if (format->base_three) {
        for (size_t i = 0; i < format->block_size; i++) {
            codes[i] = (int8_t)(qm_trit_read(block, i) - format->codes.bias);
        }
    } else {
        qm_field_read(format->codes, block, format->block_size, codes);
    }
}

/* The values y of format.h, which in a rotated format are not yet the weights. */
QM_SPECIALISED void qm_read_values(const qm_format *format, const uint8_t *restrict block,
                                   float *restrict values) {
    float scales[QM_MAX_GROUPS];
    float offsets[QM_MAX_GROUPS];
    qm_read_groups(format, block, scales, offsets);

    int8_t numbers[QM_MAX_BLOCK_SIZE];
    qm_read_codes(format, block, numbers);
    const float *float_levels = format->codebook != NULL ? format->codebook->floats : NULL;
    if (format->codebook != NULL && float_levels == NULL) {
        const int8_t *levels = format->codebook->bytes;
        for (size_t i = 0; i < format->block_size; i++) {
            numbers[i] = levels[numbers[i]];
        }
    }

    const size_t group_size = qm_format_group_size(format);
    for (size_t group = 0; group < format->groups; group++) {
        const size_t first = group * group_size;
        for (size_t i = 0; i < group_size; i++) {
            const int8_t number = numbers[first + i];
            const float level = float_levels != NULL ? float_levels[number] : (float)number;
            /* Adding an offset of zero would turn -0 into +0. */
            const float product = scales[group] * level;
            values[first + i] = qm_format_has_offset(format) ? product + offsets[group] : product;
        }
    }
}

QM_SPECIALISED void qm_dequantize(const qm_format *format, const uint8_t *blocks,
                                  size_t block_count, float *values) {
    for (size_t i = 0; i < block_count; i++) {
        const uint8_t *block = blocks + i * format->block_bytes;
        if (format->rotated) {
            float rotated[QM_ROTATION_SIZE];
            qm_read_values(format, block, rotated);
            qm_rotate_back(rotated, values + i * format->block_size);
        } else {
            qm_read_values(format, block, values + i * format->block_size);
        }
    }
}

#endif
