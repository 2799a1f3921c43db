/* The encoders, and agreement with the rows that ggml encoded and decoded. */
#include "base/common.h"
#include "base/random.h"
#include "format/format.h"
#include "support/testing.h"

#include <qmill/gguf.h>

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROW = 512, SAMPLE = 262144 };

/* Each quantized type, with the relative RMSE of ggml's encoder on SAMPLE normal values. */
static const struct {
    qm_type type;
    double ggml_error;
} quantized[] = {
    {QM_TYPE_Q4_0, 0.08565}, {QM_TYPE_Q4_1, 0.07801},   {QM_TYPE_Q5_0, 0.04253},
    {QM_TYPE_Q5_1, 0.03773}, {QM_TYPE_Q8_0, 0.005328},  {QM_TYPE_Q2_K, 0.2956},
    {QM_TYPE_Q3_K, 0.1504},  {QM_TYPE_Q4_K, 0.07115},   {QM_TYPE_Q5_K, 0.03602},
    {QM_TYPE_Q6_K, 0.01769}, {QM_TYPE_IQ4_NL, 0.07591}, {QM_TYPE_IQ4_XS, 0.07650},
    {QM_TYPE_MXFP4, 0.1150}, {QM_TYPE_TQ3_1S, 0.1506},  {QM_TYPE_TQ4_1S, 0.07257},
};

static void fill_normal(float *values, size_t count, double deviation) {
    uint64_t seed = 7;
    for (size_t i = 0; i < count; i++) {
        const double radius = sqrt(-2 * log(1 - qm_random_unit(&seed)));
        values[i] = (float)(deviation * radius * cos(2 * M_PI * qm_random_unit(&seed)));
    }
}

static double relative_error(const float *source, const float *decoded, size_t count) {
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < count; i++) {
        error += ((double)source[i] - decoded[i]) * ((double)source[i] - decoded[i]);
        size += (double)source[i] * source[i];
    }
    return error == 0 ? 0 : sqrt(error / size);
}

/* The row is unaligned, and cmocka notices a write past its end. */
static double round_trip_error(qm_type type, const float *values, size_t count) {
    size_t bytes = 0;
    assert_ok(qm_row_size(type, count, &bytes));
    uint8_t *row = test_malloc(1 + bytes);
    float *decoded = test_malloc(count * sizeof *decoded);
    assert_ok(qm_encode_row(type, values, count, row + 1));
    assert_ok(qm_decode_row(type, row + 1, count, decoded));
    const double error = relative_error(values, decoded, count);
    test_free(row);
    test_free(decoded);
    return error;
}

static void check_error(qm_type type, const float *values, size_t count, double limit) {
    const double error = round_trip_error(type, values, count);
    if (!(error <= limit)) {
        fail_msg("%s, on values from %g on: error %g, limit %g", qm_type_name(type), values[0],
                 error, limit);
    }
}

static void normal_values_lose_less_than_with_ggml(void **state) {
    (void)state;
    static float values[SAMPLE];
    fill_normal(values, SAMPLE, 1);
    for (size_t i = 0; i < QM_COUNT(quantized); i++) {
        check_error(quantized[i].type, values, SAMPLE, quantized[i].ggml_error);
    }
}

static void rows_of_any_size_are_encoded_well_or_refused(void **state) {
    (void)state;
    float values[ROW];
    uint8_t row[sizeof values];
    for (int exponent = -149; exponent <= 125; exponent++) {
        fill_normal(values, ROW, ldexp(1, exponent));
        for (size_t i = 0; i < QM_COUNT(quantized); i++) {
            const qm_type type = quantized[i].type;
            if (exponent > 13 && qm_encode_row(type, values, ROW, row) != QM_OK) {
                assert_non_null(strstr(qm_last_error(), "too large for the scales"));
            } else {
                /* Scales run out of precision below 2^-10; even so, zeros are hardly better. */
                check_error(type, values, ROW,
                            exponent < -10 ? 1.05 : 1.2 * quantized[i].ggml_error);
            }
        }
    }
}

static void zero_rows_are_exact_and_constant_rows_close(void **state) {
    (void)state;
    const float constants[] = {0, 0.37F, -0.37F};
    for (size_t c = 0; c < QM_COUNT(constants); c++) {
        float values[ROW];
        for (size_t i = 0; i < ROW; i++) {
            values[i] = constants[c];
        }
        for (size_t i = 0; i < QM_COUNT(quantized); i++) {
            check_error(quantized[i].type, values, ROW, c == 0 ? 0 : 2 * quantized[i].ggml_error);
        }
        for (size_t i = 0; encodable_format_at(i) != NULL; i++) {
            check_error(encodable_format_at(i)->type, values, ROW, c == 0 ? 0 : 0.6);
        }
    }
}

static void a_block_does_not_depend_on_the_rest_of_the_call(void **state) {
    (void)state;
    enum { BLOCKS = 35 };
    static float values[BLOCKS * QM_MAX_BLOCK_SIZE];
    static uint8_t together[BLOCKS * QM_MAX_BLOCK_BYTES];
    fill_normal(values, QM_COUNT(values), 1);
    for (size_t i = 0; encodable_format_at(i) != NULL; i++) {
        const qm_format *format = encodable_format_at(i);
        assert_ok(qm_encode_row(format->type, values, BLOCKS * format->block_size, together));
        for (size_t block = 0; block < BLOCKS; block++) {
            uint8_t *alone = test_malloc(format->block_bytes);
            assert_ok(qm_encode_row(format->type, values + block * format->block_size,
                                    format->block_size, alone));
            assert_memory_equal(alone, together + block * format->block_bytes, format->block_bytes);
            test_free(alone);
        }
    }
}

static void values_that_a_type_cannot_hold_are_refused(void **state) {
    (void)state;
    float values[ROW];
    uint8_t row[sizeof values];
    fill_normal(values, ROW, 1);
    for (size_t i = 0; encodable_format_at(i) != NULL; i++) {
        const qm_type type = encodable_format_at(i)->type;
        if (qm_type_block_size(type) == 1) {
            continue;
        }
        values[300] = NAN;
        assert_fails(qm_encode_row(type, values, ROW, row), QM_ERR_DATA, "value 300 is NaN");
        values[300] = -INFINITY;
        assert_fails(qm_encode_row(type, values, ROW, row), QM_ERR_DATA, "300 is infinite");
        values[300] = 3e38F;
        assert_fails(qm_encode_row(type, values, ROW, row), QM_ERR_DATA, "3e+38 is too large");
    }
}

static qm_gguf *open_golden(void) {
    const char *folder = getenv("QMILL_TEST_DATA");
    if (folder == NULL || folder[0] == '\0') {
        skip();
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/quant-blocks.gguf", folder);
    qm_gguf *file = NULL;
    assert_ok(qm_gguf_open(path, &file));
    return file;
}

static const qm_gguf_tensor *golden_tensor(const qm_gguf *file, const char *name,
                                           const char *suffix) {
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%s%s", name, suffix);
    const qm_gguf_tensor *tensor = qm_gguf_find_tensor(file, full_name);
    assert_non_null(tensor);
    return tensor;
}

static void golden_rows_decode_bit_for_bit(void **state) {
    (void)state;
    qm_gguf *file = open_golden();
    for (size_t i = 0; i < QM_COUNT(quantized); i++) {
        const qm_gguf_tensor *encoded = golden_tensor(file, qm_type_name(quantized[i].type), "");
        const qm_gguf_tensor *expected = golden_tensor(file, encoded->name, ".decoded");
        float *decoded = test_malloc(expected->bytes);
        assert_ok(qm_decode_row(encoded->type, encoded->data, expected->bytes / sizeof *decoded,
                                decoded));
        assert_memory_equal(decoded, expected->data, expected->bytes);
        test_free(decoded);
    }
    qm_gguf_close(file);
}

static void no_golden_row_loses_more_than_with_ggml(void **state) {
    (void)state;
    qm_gguf *file = open_golden();
    const float *source = golden_tensor(file, "source", "")->data;
    int64_t rows = 0;
    assert_ok(qm_gguf_entry_int(qm_gguf_find_entry(file, "golden.encoded_rows"), 0, &rows));
    for (size_t i = 0; i < QM_COUNT(quantized); i++) {
        const float *theirs =
            golden_tensor(file, qm_type_name(quantized[i].type), ".decoded")->data;
        for (size_t first = 0; first < (size_t)rows * ROW; first += ROW) {
            check_error(quantized[i].type, source + first, ROW,
                        relative_error(source + first, theirs + first, ROW));
        }
    }
    qm_gguf_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normal_values_lose_less_than_with_ggml),
        cmocka_unit_test(rows_of_any_size_are_encoded_well_or_refused),
        cmocka_unit_test(zero_rows_are_exact_and_constant_rows_close),
        cmocka_unit_test(a_block_does_not_depend_on_the_rest_of_the_call),
        cmocka_unit_test(values_that_a_type_cannot_hold_are_refused),
        cmocka_unit_test(golden_rows_decode_bit_for_bit),
        cmocka_unit_test(no_golden_row_loses_more_than_with_ggml),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
