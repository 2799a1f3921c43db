/* A tuning file, through to a product on the CPU that it tuned. Its first '@' stands for this
 * machine's heading. */
#include "fuzz.h"
#include "model_files.h"
#include "runtime/device.h"

#include <qmill/qmill.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 48, DEPTH = 256, TOKENS = 5, BLOCK_BYTES = 34 };

static void write_tuning(const char *path, const uint8_t *data, size_t size) {
    FILE *file = fopen(path, "wb");
    fuzz_require(file != NULL, "the scratch folder takes a file");
    const char *heading = fuzz_device()->tuning_file.heading;
    const uint8_t *mark = memchr(data, '@', size);
    for (const uint8_t *byte = data; byte < data + size; byte++) {
        if (byte == mark) {
            fputs(heading, file);
        } else {
            fputc(*byte, file);
        }
    }
    fclose(file);
}

static void multiply(qm_device *device, uint32_t bits[TOKENS * ROWS]) {
    uint8_t weights[ROWS * DEPTH / 32 * BLOCK_BYTES];
    float x[TOKENS * DEPTH];
    float out[TOKENS * ROWS];
    for (size_t i = 0; i < sizeof weights; i++) {
        weights[i] = (uint8_t)(i % 59);
    }
    for (size_t i = 0; i < QM_COUNT(x); i++) {
        x[i] = (float)(i % 23) - 11;
    }
    const qm_product product = {
        .size = sizeof product,
        .type = QM_TYPE_Q8_0,
        .weights = weights,
        .rows = ROWS,
        .depth = DEPTH,
        .x = x,
        .tokens = TOKENS,
        .out = out,
    };
    fuzz_require(qm_matmul(device, &product) == QM_OK, "a tuned device multiplies");
    memcpy(bits, out, sizeof out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const fuzz_path path = fuzz_path_of("tuning");
    write_tuning(path.text, data, size);
    setenv("QMILL_TUNING", path.text, 1);

    const qm_device_options options = {.size = sizeof options, .threads = 1};
    qm_device *tuned = NULL;
    fuzz_require(qm_device_open("cpu", &options, &tuned) == QM_OK, "no file keeps the CPU shut");
    uint32_t expected[TOKENS * ROWS];
    uint32_t found[TOKENS * ROWS];
    multiply(fuzz_device(), expected);
    multiply(tuned, found);
    fuzz_require(memcmp(found, expected, sizeof found) == 0, "tuning changes no bit");
    qm_device_close(tuned);
    return 0;
}
