#include "cli/ceilings.h"

#include "backend/cpu/cpu.h"
#include "backend/cpu/kernel_set.h"
#include "backend/gpu/gpu.h"
#include "base/clock.h"
#include "cli/statistics.h"

#include <string.h>

enum { SAMPLES = 7, ROUNDS = 2000000, MEMORY_BYTES = 512 << 20, PIECE_BYTES = 2 << 20 };

typedef enum probe_kind { INTEGER, FLOATING, TOUCH, READ } probe_kind;

typedef struct probe {
    probe_kind kind;
    const qm_peak_code *code;
} probe;

static qm_status run_probe(qm_worker *worker, const void *arguments) {
    const probe *p = arguments;
    if (p->kind == INTEGER || p->kind == FLOATING) {
        (p->kind == INTEGER ? p->code->integer : p->code->floating)(ROUNDS);
        return QM_OK;
    }
    uint8_t *memory = qm_worker_output(worker);
    for (;;) {
        const size_t at = qm_worker_count_up(worker, 0, PIECE_BYTES);
        if (at >= MEMORY_BYTES) {
            return QM_OK;
        }
        if (p->kind == TOUCH) { /* untouched pages would all be one page of zeros */
            memset(memory + at, 1, PIECE_BYTES);
        } else {
            p->code->read(memory + at, PIECE_BYTES);
        }
    }
}

static qm_status dispatch(qm_device *device, const qm_tensor *memory, probe_kind kind) {
    const probe p = {kind, qm_cpu_kernel_set(device)->peaks};
    const qm_op op = {
        .size = sizeof op,
        .kind = QM_OP_TASK,
        .out = memory,
        .task = run_probe,
        .arguments = &p,
        .argument_bytes = sizeof p,
    };
    return qm_op_run(device, &op);
}

static qm_status measure(qm_device *device, const qm_tensor *memory, probe_kind kind, double work,
                         double *rate) {
    double rates[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        const double start = qm_seconds_now();
        QM_TRY(dispatch(device, memory, kind));
        rates[i] = work / (qm_seconds_now() - start);
    }
    *rate = cli_summarize(rates, SAMPLES).median;
    return QM_OK;
}

static qm_status measure_cpu(qm_device *device, qm_buffer *buffer, cli_ceilings *ceilings) {
    const qm_tensor memory = qm_tensor_view(buffer, 0, QM_TYPE_I32, MEMORY_BYTES / 4, 1, 1);
    const qm_peak_code *code = qm_cpu_kernel_set(device)->peaks;
    const double rounds = (double)ROUNDS * device->limits.threads;
    QM_TRY(dispatch(device, &memory, TOUCH));
    QM_TRY(measure(device, &memory, READ, MEMORY_BYTES, &ceilings->read_bytes));
    QM_TRY(measure(device, &memory, INTEGER, rounds * code->integer_multiply_adds,
                   &ceilings->integer_macs));
    return measure(device, &memory, FLOATING, rounds * code->float_multiply_adds,
                   &ceilings->float_macs);
}

static qm_status measure_loop(qm_gpu *gpu, qm_gpu_body loop, qm_buffer *memory, double *rate) {
    double rates[SAMPLES];
    for (size_t i = 0; i < SAMPLES; i++) {
        QM_TRY(qm_gpu_measure_peak(gpu, loop, memory, &rates[i]));
    }
    *rate = cli_summarize(rates, SAMPLES).median;
    return QM_OK;
}

static qm_status measure_gpu(qm_gpu *gpu, qm_buffer *memory, cli_ceilings *ceilings) {
    QM_TRY(measure_loop(gpu, QM_GPU_READ_PEAK, memory, &ceilings->read_bytes));
    QM_TRY(measure_loop(gpu, QM_GPU_INTEGER_PEAK, memory, &ceilings->integer_macs));
    return measure_loop(gpu, QM_GPU_FLOAT_PEAK, memory, &ceilings->float_macs);
}

qm_status cli_measure_ceilings(qm_device *device, cli_ceilings *ceilings) {
    qm_gpu *gpu = qm_gpu_of(device);
    QM_TRY(gpu ? QM_OK : qm_cpu_check(device));
    qm_buffer *buffer = NULL;
    /* A GPU reads 512 MiB so fast that the launch's overhead would distort the result. */
    const size_t bytes =
        gpu ? qm_min((size_t)4 * MEMORY_BYTES, device->info.memory_bytes / 16) : MEMORY_BYTES;
    QM_TRY(qm_buffer_create(device, bytes, &buffer));
    const qm_status status =
        gpu ? measure_gpu(gpu, buffer, ceilings) : measure_cpu(device, buffer, ceilings);
    qm_buffer_release(buffer);
    return status;
}
