/* `qmill check` on a CPU device that has one faulty row. test_check.py compiles the sweep's own
 * sources with this file, and with qm_device_open renamed to open_faulty_device.
 *
 *     faulty_check FAULT [OPTIONS] */
#undef qm_device_open

#include "cli/args.h"
#include "runtime/device.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

extern const cli_command cli_check;
qm_status open_faulty_device(const char *name, const qm_device_options *options,
                             qm_device **device);

static const char *fault;
static const qm_schedule *sound_schedule;

static bool fault_is(const char *name) {
    return strcmp(fault, name) == 0;
}

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    qm_tiling tiling = sound_schedule->cut(op, code, limits);
    tiling.shared_bytes = fault_is("unreachable") ? UINT32_MAX : tiling.shared_bytes;
    tiling.solo = true;
    return tiling;
}

static void spoil(const qm_bound_op *op) {
    const qm_operand *shape = &op->desc->out;
    float *first = (float *)op->out;
    float *last = (float *)(op->out + qm_operand_span(shape)) - 1;
    if (fault_is("inexact")) {
        *last *= 1.01F;
    } else if (fault_is("packed-differs") && op->desc->in[QM_MATMUL_WEIGHTS].lanes != 0) {
        *last = nextafterf(*last, INFINITY);
    } else if (fault_is("writes-between-rows") && shape->offset > 0) {
        first[-1] = 0;
    } else if (fault_is("reads-past-the-end")) {
        *last = ((const volatile float *)last)[1];
    } else if (fault_is("spreads-nan") && shape->shape[1] > 1) {
        *first += 0 * *(const float *)(op->out + shape->stride[1]);
    }
}

static qm_status describe(const qm_group *group, qm_phase *phase) {
    return sound_schedule->describe(group, phase);
}

/* A product's odd phases are those that multiply. */
static qm_status run(qm_worker *worker, const qm_group *group) {
    const qm_bound_op *op = &group->launches[0].op;
    while (fault_is("hangs") && op->desc->out.shape[1] == 7) {
        pause();
    }
    if (group->phase % 2 == 0) {
        return sound_schedule->run(worker, group);
    }
    if (!fault_is("writes-nothing")) {
        QM_TRY(sound_schedule->run(worker, group));
        spoil(op);
    }
    return QM_OK;
}

qm_status open_faulty_device(const char *name, const qm_device_options *options,
                             qm_device **device) {
    static const qm_schedule faulty_schedule = {cut, describe, run};
    QM_TRY(qm_device_open(name, options, device));
    for (size_t i = 0; i < (*device)->table.count; i++) {
        qm_kernel *row = &(*device)->table.entries[i];
        if (strcmp(row->name, "portable/matmul/q4_0/gemv") == 0) {
            sound_schedule = row->schedule;
            row->schedule = &faulty_schedule;
        }
    }
    return QM_OK;
}

int main(int argc, char **argv) {
    fault = argv[1];
    return cli_check.run(&cli_check, argc - 1, argv + 1);
}
