/* A model's logits on a device against the CPU's. The passes repeat, so that the device's kernels
 * run on their own, then fused, and then as a graph. */
#include "base/common.h"
#include "cli/bench/survey.h"

#include <stdio.h>
#include <stdlib.h>

enum { LONG_PASS = 160, SHORT_PASS = 12 };

static const size_t passes[] = {LONG_PASS,  LONG_PASS, LONG_PASS, SHORT_PASS, SHORT_PASS,
                                SHORT_PASS, 1,         1,         1,          1};

/* Both round their activations, in blocks of different sizes. A wrong kernel is far above this. */
static const double most_nmse = 2e-2;

typedef struct side {
    qm_context *context;
    float *logits;
} side;

static qm_status open_side(cli_compute *compute, const char *model_path, side *opened) {
    const qm_context_options options = cli_context_options(compute, 4 * LONG_PASS, LONG_PASS);
    QM_TRY(cli_compute_outline(compute, model_path));
    QM_TRY(cli_compute_load(compute, &options));
    QM_TRY(qm_context_create(compute->model, &options, &opened->context));
    opened->logits = calloc(qm_model_get_info(compute->model)->vocab_size, sizeof(float));
    return opened->logits ? QM_OK : qm_out_of_memory();
}

static double nmse(const float *got, const float *wanted, size_t count) {
    double error = 0;
    double signal = 0;
    for (size_t i = 0; i < count; i++) {
        error += (double)(got[i] - wanted[i]) * (got[i] - wanted[i]);
        signal += (double)wanted[i] * wanted[i];
    }
    return error / signal;
}

static qm_status compare_passes(const side *device, const side *cpu, size_t vocab_size) {
    bool agree = true;
    for (size_t pass = 0; pass < QM_COUNT(passes); pass++) {
        int32_t tokens[LONG_PASS];
        for (size_t i = 0; i < passes[pass]; i++) {
            tokens[i] = (int32_t)((1000 + 37 * (pass + i % 11)) % vocab_size);
        }
        QM_TRY(qm_context_eval(device->context, tokens, passes[pass], 1, device->logits));
        QM_TRY(qm_context_eval(cpu->context, tokens, passes[pass], 1, cpu->logits));
        const double error = nmse(device->logits, cpu->logits, vocab_size);
        printf("pass %2zu, of %3zu: the NMSE is %.1e\n", pass + 1, passes[pass], error);
        fflush(stdout);
        agree &= error <= most_nmse;
    }
    return agree ? QM_OK : QM_FAIL(QM_ERR_DEVICE, "an NMSE is above %g", most_nmse);
}

qm_status cli_compare_with_cpu(cli_compute *compute, const char *model_path) {
    cli_compute on_cpu = {0};
    side sides[2] = {{0}};
    qm_status status = open_side(compute, model_path, &sides[0]);
    if (status == QM_OK) {
        status = open_side(&on_cpu, model_path, &sides[1]);
    }
    if (status == QM_OK) {
        status = compare_passes(&sides[0], &sides[1], qm_model_get_info(on_cpu.model)->vocab_size);
    }
    for (size_t i = 0; i < QM_COUNT(sides); i++) {
        qm_context_release(sides[i].context);
        free(sides[i].logits);
    }
    cli_compute_finish(&on_cpu, QM_OK);
    return status;
}
