/* The format table, 16-bit floats and TurboQuant. tests/cli/test_dequantizers.py checks every
 * dequantizer against NumPy. */
#include "base/common.h"
#include "base/random.h"
#include "format/dequantize.h"
#include "format/layouts.h"
#include "support/testing.h"

#include <math.h>
#include <string.h>

static void names_and_ids_are_unique(void **state) {
    (void)state;
    for (size_t i = 0; qm_format_named_at(i) != NULL; i++) {
        const qm_format *format = qm_format_named_at(i);
        qm_type type = 0;
        assert_ok(qm_type_from_name(format->name, &type));
        assert_ptr_equal(qm_format_of(type), format);
        assert_int_equal(qm_type_readable(type), qm_format_at(i) != NULL);
    }
}

static void readable_blocks_fit_the_stated_maxima(void **state) {
    (void)state;
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        assert_int_equal(QM_MAX_BLOCK_SIZE % qm_format_at(i)->block_size, 0);
        assert_in_range(qm_format_at(i)->block_bytes, 1, QM_MAX_BLOCK_BYTES);
        assert_in_range(qm_format_at(i)->groups, 0, QM_MAX_GROUPS);
    }
}

/* Sets every bit of the field, and returns how many that is. */
static size_t fill_field(qm_field field, size_t count, uint8_t *block) {
    int8_t greatest[QM_MAX_BLOCK_SIZE];
    memset(greatest, (int)qm_field_values(field) - 1 - field.bias, sizeof greatest);
    if (field.low.width == 6) {
        qm_six_bit_write(greatest, block + field.low.at);
    } else {
        qm_field_write(&field, greatest, count, block);
    }
    return count * (field.low.width + field.high.width);
}

static void check_fields_tile_the_block(const qm_format *format) {
    uint8_t block[2 * QM_MAX_BLOCK_BYTES] = {0};
    size_t bits = fill_field(format->codes, format->block_size, block);
    if (qm_format_has_multipliers(format)) {
        bits += fill_field(format->multipliers, qm_format_multiplier_count(format), block);
    }
    const size_t scale_bytes =
        qm_format_scale_count(format) * (format->scale_kind == QM_SCALE_HALF ? 2 : 1);
    const size_t offset_bytes = qm_format_has_offset(format) ? 2 : 0;
    memset(block + format->scale_at, 0xFF, scale_bytes);
    memset(block + format->offset_at, 0xFF, offset_bytes);
    assert_int_equal(bits + 8 * (scale_bytes + offset_bytes), 8 * format->block_bytes);
    for (size_t i = 0; i < format->block_bytes; i++) {
        assert_int_equal(block[i], 0xFF);
    }
}

static void every_bit_of_a_block_belongs_to_one_field(void **state) {
    (void)state;
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        if (qm_format_at(i)->codes.low.width != 0) {
            check_fields_tile_the_block(qm_format_at(i));
        }
    }
}

static void a_codebooks_bytes_are_its_levels_rounded(void **state) {
    (void)state;
    for (size_t i = 0; qm_format_at(i) != NULL; i++) {
        const qm_codebook *codebook = qm_format_at(i)->codebook;
        const size_t count = codebook != NULL ? qm_field_values(qm_format_at(i)->codes) : 0;
        for (size_t code = 0; code < count; code++) {
            assert_int_equal(codebook->bytes[code],
                             lrintf(qm_codebook_level(codebook, code) / codebook->unit));
        }
    }
}

static void names_match_in_either_case(void **state) {
    (void)state;
    qm_type type = 0;
    assert_ok(qm_type_from_name("IQ4_xs", &type));
    assert_int_equal(type, QM_TYPE_IQ4_XS);
    assert_fails(qm_type_from_name("q4", &type), QM_ERR_ARGUMENT, "q4_0 q4_1");
    assert_null(qm_type_name(1000));
}

static void rows_are_whole_blocks_of_a_readable_type(void **state) {
    (void)state;
    size_t bytes = 0;
    float value = 0;
    assert_ok(qm_row_size(QM_TYPE_Q6_K, 512, &bytes));
    assert_int_equal(bytes, 420);
    assert_fails(qm_row_size(QM_TYPE_Q4_K, 576, &bytes), QM_ERR_ARGUMENT, "multiple of 256");
    assert_fails(qm_row_size(QM_TYPE_F32, SIZE_MAX / 2, &bytes), QM_ERR_ARGUMENT, "too large");
    assert_fails(qm_row_size(1000, 32, &bytes), QM_ERR_UNSUPPORTED, "1000");
    assert_fails(qm_decode_row(QM_TYPE_I32, &bytes, 1, &value), QM_ERR_UNSUPPORTED, "i32");
    assert_fails(qm_encode_row(QM_TYPE_Q8_0, &value, 1, &bytes), QM_ERR_ARGUMENT, "multiple of 32");
    assert_fails(qm_decode_row(QM_TYPE_F32, NULL, 1, &value), QM_ERR_ARGUMENT, "null");
    assert_ok(qm_encode_row(QM_TYPE_Q4_K, NULL, 0, NULL));
}

static void a_type_without_an_encoder_is_readable_and_not_supported(void **state) {
    (void)state;
    const float values[QM_MAX_BLOCK_SIZE] = {0};
    uint8_t block[QM_MAX_BLOCK_BYTES];
    assert_true(qm_type_readable(QM_TYPE_TQ2_0));
    assert_false(qm_type_supported(QM_TYPE_TQ2_0));
    assert_true(qm_type_supported(QM_TYPE_TQ3_1S));
    assert_fails(qm_encode_row(QM_TYPE_TQ2_0, values, QM_COUNT(values), block), QM_ERR_UNSUPPORTED,
                 "only reads tq2_0");
}

/* Goes through every pair of neighbours, up to the pair that ends in infinity. */
static void check_narrowing(uint16_t (*narrow)(float), float (*widen)(uint16_t),
                            uint16_t infinity) {
    for (uint16_t low = 0; low < infinity; low++) {
        const uint16_t high = (uint16_t)(low + 1);
        const float gap =
            high < infinity ? widen(high) - widen(low) : widen(low) - widen((uint16_t)(low - 1));
        const float tie = widen(low) + gap / 2;
        assert_int_equal(narrow(-widen(low)), 0x8000 | low);
        assert_int_equal(narrow(nextafterf(tie, 0)), low);
        assert_int_equal(narrow(tie), low % 2 == 0 ? low : high);
        assert_int_equal(narrow(nextafterf(tie, INFINITY)), high);
    }
    assert_true(isnan(widen(narrow(qm_float_from_bits(0x7F800001)))));
}

static void narrowing_rounds_to_nearest_even(void **state) {
    (void)state;
    check_narrowing(qm_float_to_half, qm_half_to_float, 0x7C00);
    check_narrowing(qm_float_to_bfloat, qm_bfloat_to_float, 0x7F80);
}

static void rotating_the_activations_equals_dequantizing_the_weights(void **state) {
    (void)state;
    uint64_t seed = 1;
    const qm_format *const rotated[] = {&qm_format_tq3_1s, &qm_format_tq4_1s};
    for (size_t which = 0; which < QM_COUNT(rotated); which++) {
        const qm_type type = rotated[which]->type;
        float weights[QM_ROTATION_SIZE];
        float activations[QM_ROTATION_SIZE];
        for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
            weights[i] = qm_random_signed(&seed);
            activations[i] = qm_random_signed(&seed);
        }
        uint8_t block[QM_MAX_BLOCK_BYTES];
        assert_ok(qm_encode_row(type, weights, QM_ROTATION_SIZE, block));
        assert_ok(qm_decode_row(type, block, QM_ROTATION_SIZE, weights));
        float difference = 0;
        for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
            difference += weights[i] * activations[i];
        }

        float stored[QM_MAX_BLOCK_SIZE];
        qm_read_values(rotated[which], block, stored);
        qm_rotate(activations);
        for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
            difference -= stored[i] * activations[i];
        }
        assert_true(fabsf(difference) < 1e-5F);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_ids_are_unique),
        cmocka_unit_test(readable_blocks_fit_the_stated_maxima),
        cmocka_unit_test(every_bit_of_a_block_belongs_to_one_field),
        cmocka_unit_test(a_codebooks_bytes_are_its_levels_rounded),
        cmocka_unit_test(names_match_in_either_case),
        cmocka_unit_test(rows_are_whole_blocks_of_a_readable_type),
        cmocka_unit_test(a_type_without_an_encoder_is_readable_and_not_supported),
        cmocka_unit_test(narrowing_rounds_to_nearest_even),
        cmocka_unit_test(rotating_the_activations_equals_dequantizing_the_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
