/* Quantized blocks are written field by field, since no encoder would produce the hard ones. */
#include "base/random.h"
#include "format/layouts.h"
#include "format/turbo.h"
#include "op/check/fill.h"

#include <string.h>

/* What each bit of a row's number chooses under QM_CASE_EXTREME_CODES. */
enum {
    HIGH_CODES = 1,
    HIGH_MULTIPLIERS = 2,
    NEGATIVE_SCALE = 4,
    NEGATIVE_OFFSET = 8,
    ALTERNATING_CODES = 16,
};

static int8_t extreme_of(const qm_field *field, bool high) {
    if (field->low.width == 8) {
        return high ? INT8_MAX : INT8_MIN;
    }
    const int greatest = (1 << (field->low.width + field->high.width)) - 1;
    return (int8_t)((high ? greatest : 0) - field->bias);
}

static int8_t extreme_code(const qm_layout *layout, bool high) {
    const int8_t *levels = layout->codebook;
    if (levels == NULL) {
        return extreme_of(&layout->codes, high);
    }
    int8_t best = 0;
    for (int8_t code = 1; code < 16; code++) {
        if (high ? levels[code] > levels[best] : levels[code] < levels[best]) {
            best = code;
        }
    }
    return best;
}

static bool code_is_high(size_t row, size_t i) {
    const bool flipped = (row & ALTERNATING_CODES) && i % 2;
    return (row & HIGH_CODES) ? !flipped : flipped;
}

static void write_extreme_fields(const qm_layout *layout, size_t row, uint8_t *block) {
    int8_t numbers[QM_MAX_BLOCK_SIZE];
    for (size_t i = 0; i < layout->size; i++) {
        numbers[i] = extreme_code(layout, code_is_high(row, i));
    }
    qm_field_write(&layout->codes, numbers, layout->size, block);
    if (layout->groups == 1) {
        return;
    }
    const qm_field *multipliers = &layout->multipliers;
    memset(numbers, extreme_of(multipliers, row & HIGH_MULTIPLIERS), sizeof numbers);
    if (multipliers->low.width == 6) {
        qm_six_bit_write(numbers, block + multipliers->low.at);
    } else {
        qm_field_write(multipliers, numbers, qm_layout_multiplier_count(layout), block);
    }
}

static void write_extreme_turbo_codes(qm_type type, size_t row, uint8_t *block) {
    const size_t width = qm_turbo_width(type);
    for (size_t bit = 0; bit < QM_TURBO_SIZE * width; bit++) {
        block[QM_TURBO_CODES_AT + bit / 8] |= (uint8_t)(code_is_high(row, bit / width) << bit % 8);
    }
}

static void write_half_scale(const qm_case_operand *weights, size_t row, size_t sign_choice,
                             uint64_t *random, uint8_t *field) {
    static const uint16_t first[QM_CASE_SCALE_CLASSES] = {0x2000, 1, 0, 0x7BFF};
    static const uint16_t count[QM_CASE_SCALE_CLASSES] = {0x0800, 0x03FF, 1, 1};
    const qm_case_scale_class class = qm_case_scale_class_of(weights, row);
    const bool negative =
        weights->pattern == QM_CASE_EXTREME_CODES ? row & sign_choice : qm_random_below(random, 2);
    const uint32_t magnitude = first[class] + qm_random_below(random, count[class]);
    qm_store_u16(field, (uint16_t)(magnitude | (negative ? 0x8000 : 0)));
}

/* An exponent cannot be zero, so a zero block needs zero codes. */
static void write_exponent_scale(const qm_layout *layout, qm_case_scale_class class,
                                 uint64_t *random, uint8_t *block) {
    static const uint8_t first[QM_CASE_SCALE_CLASSES] = {120, 0, 0, 200};
    if (class == QM_CASE_ZERO) {
        memset(block, 0, layout->bytes);
    }
    block[layout->scale_at] = (uint8_t)(first[class] + qm_random_below(random, 2));
}

qm_status qm_case_fill_block(const qm_case_operand *weights, size_t row, uint64_t *random,
                             uint8_t *block) {
    const qm_format *format = qm_format_of(weights->type);
    const bool extreme = weights->pattern == QM_CASE_EXTREME_CODES;
    for (size_t i = 0; i < format->block_bytes; i++) {
        block[i] = extreme ? 0 : (uint8_t)qm_random_next(random);
    }
    if (weights->type == QM_TYPE_TQ3_1S || weights->type == QM_TYPE_TQ4_1S) {
        if (extreme) {
            write_extreme_turbo_codes(weights->type, row, block);
        }
        write_half_scale(weights, row, NEGATIVE_SCALE, random, block);
        write_half_scale(weights, row, NEGATIVE_OFFSET, random, block + sizeof(uint16_t));
        return QM_OK;
    }
    const qm_layout *layout = qm_layout_of(weights->type);
    if (layout == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "the sweep cannot make blocks of %s", format->name);
    }
    if (extreme) {
        write_extreme_fields(layout, row, block);
    }
    if (layout->exponent_scale) {
        write_exponent_scale(layout, qm_case_scale_class_of(weights, row), random, block);
    } else {
        write_half_scale(weights, row, NEGATIVE_SCALE, random, block + layout->scale_at);
    }
    if (qm_layout_has_offset(layout)) {
        write_half_scale(weights, row, NEGATIVE_OFFSET, random, block + layout->offset_at);
    }
    return QM_OK;
}
