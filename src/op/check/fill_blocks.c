/* Random quantized blocks of any layout. They are written field by field, since an encoder would
 * never produce the extreme ones, and a type need not have an encoder. */
#include "base/random.h"
#include "op/check/fill.h"

#include <string.h>

/* What each bit of a row's number chooses under QM_CASE_EXTREME_CODES. */
enum {
    HIGH_CODES = 1,
    HIGH_MULTIPLIERS = 2,
    NEGATIVE_SCALE = 4,
    NEGATIVE_OFFSET = 8, /* or the second scale, in a format that has that instead */
    ALTERNATING_CODES = 16,
};

static int8_t extreme_of(const qm_field *field, bool high) {
    if (field->low.width == 8) {
        return high ? INT8_MAX : INT8_MIN;
    }
    const int greatest = (int)qm_field_values(*field) - 1;
    return (int8_t)((high ? greatest : 0) - field->bias);
}

static int8_t extreme_code(const qm_format *format, bool high) {
    if (format->codebook == NULL) {
        return extreme_of(&format->codes, high);
    }
    const int8_t *levels = format->codebook->bytes;
    int8_t best = 0;
    for (int8_t code = 1; code < (int8_t)qm_field_values(format->codes); code++) {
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

static void write_extreme_fields(const qm_format *format, size_t row, uint8_t *block) {
    int8_t numbers[QM_MAX_BLOCK_SIZE];
    for (size_t i = 0; i < format->block_size; i++) {
        numbers[i] = extreme_code(format, code_is_high(row, i));
    }
    qm_field_write(&format->codes, numbers, format->block_size, block);
    if (!qm_format_has_multipliers(format)) {
        return;
    }
    const qm_field *multipliers = &format->multipliers;
    memset(numbers, extreme_of(multipliers, row & HIGH_MULTIPLIERS), sizeof numbers);
    if (multipliers->low.width == 6) {
        qm_six_bit_write(numbers, block + multipliers->low.at);
    } else {
        qm_field_write(multipliers, numbers, qm_format_multiplier_count(format), block);
    }
}

/* Each class of scales is `count` bit patterns, from `first` on. */
static uint16_t half_scale(const qm_case_operand *weights, size_t row, size_t sign_choice,
                           uint64_t *random) {
    static const uint16_t first[QM_CASE_SCALE_CLASSES] = {0x2000, 1, 0, 0x7BFF};
    static const uint16_t count[QM_CASE_SCALE_CLASSES] = {0x0800, 0x03FF, 1, 1};
    const qm_case_scale_class class = qm_case_scale_class_of(weights, row);
    const bool negative =
        weights->pattern == QM_CASE_EXTREME_CODES ? row & sign_choice : qm_random_below(random, 2);
    const uint32_t magnitude = first[class] + qm_random_below(random, count[class]);
    return (uint16_t)(magnitude | (negative ? 0x8000 : 0));
}

/* A power of two cannot be zero, so a zero block needs zero codes. */
static void write_exponent_scale(const qm_format *format, qm_case_scale_class class,
                                 uint64_t *random, uint8_t *block) {
    static const uint8_t first[QM_CASE_SCALE_CLASSES] = {120, 0, 0, 200};
    if (class == QM_CASE_ZERO) {
        memset(block, 0, format->block_bytes);
    }
    block[format->scale_at] = (uint8_t)(first[class] + qm_random_below(random, 2));
}

static void write_scale(const qm_case_operand *weights, size_t row, size_t index, uint64_t *random,
                        uint8_t *block) {
    const qm_format *format = qm_format_of(weights->type);
    const qm_case_scale_class class = qm_case_scale_class_of(weights, row);
    if (format->scale_kind == QM_SCALE_EXPONENT) {
        write_exponent_scale(format, class, random, block);
        return;
    }
    if (format->scale_kind == QM_SCALE_E4M3) { /* 0x7F, the NaN, is zero too */
        static const uint8_t first[QM_CASE_SCALE_CLASSES] = {8, 1, 0x7F, 0x7E};
        static const uint8_t count[QM_CASE_SCALE_CLASSES] = {16, 7, 2, 1};
        block[format->scale_at + index] =
            (uint8_t)(first[class] + qm_random_below(random, count[class]));
        return;
    }
    const uint16_t half =
        half_scale(weights, row, index % 2 == 0 ? NEGATIVE_SCALE : NEGATIVE_OFFSET, random);
    if (format->lattice == NULL || format->lattice->scale.width == 0) {
        qm_store_u16(block + format->scale_at + 2 * index, half);
        return;
    }
    for (size_t nibble = 0; nibble < 4; nibble++) {
        qm_series_write(format->lattice->scale, block, nibble, half >> 4 * nibble);
    }
}

/* Codes without planes are extreme when every bit is clear, or set. */
void qm_case_fill_block(const qm_case_operand *weights, size_t row, uint64_t *random,
                        uint8_t *block) {
    const qm_format *format = qm_format_of(weights->type);
    const bool extreme = weights->pattern == QM_CASE_EXTREME_CODES;
    const bool has_planes = format->codes.low.width != 0;
    const uint8_t background = !has_planes && (row & HIGH_CODES) ? 0xFF : 0;
    for (size_t i = 0; i < format->block_bytes; i++) {
        block[i] = extreme ? background : (uint8_t)qm_random_next(random);
    }
    if (extreme && has_planes) {
        write_extreme_fields(format, row, block);
    }
    for (size_t i = 0; i < qm_format_scale_count(format); i++) {
        write_scale(weights, row, i, random, block);
    }
    if (qm_format_has_offset(format)) {
        qm_store_u16(block + format->offset_at, half_scale(weights, row, NEGATIVE_OFFSET, random));
    }
}
