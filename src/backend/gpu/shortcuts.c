/* Early launches, fusion and graphs save time and change no result. Before its first use on a
 * device, each must give the bits of a plain run of a few ops. */
#include "backend/gpu/launches.h"
#include "base/environment.h"
#include "op/check/instance.h"
#include "op/def.h"
#include "plan/fusion.h"
#include "runtime/program.h"

#include <stdlib.h>
#include <string.h>

enum { UNTRIED, ON, OFF };
enum { WIDTH = 256, ADDITIONS = 16 };

/* The rows of floats that the ops work on. */
enum { RESIDUAL, NORM_WEIGHTS, NORMED, GATE, UP, GATED, DOWN, ROWS };

static const char *const names[QM_GPU_SHORTCUTS] = {
    [QM_GPU_EARLY_LAUNCH] = "early-launch",
    [QM_GPU_FUSION] = "fusion",
    [QM_GPU_GRAPH] = "graphs",
};

static qm_status switch_off(qm_gpu *gpu, const char *name, size_t length) {
    for (size_t i = 0; i < QM_GPU_SHORTCUTS; i++) {
        if (strlen(names[i]) == length && strncmp(names[i], name, length) == 0) {
            atomic_store(&gpu->shortcuts[i], OFF);
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_ARGUMENT,
                   "QMILL_GPU_OFF takes early-launch, fusion and graphs, not '%.*s'", (int)length,
                   name);
}

qm_status qm_gpu_read_switches(qm_gpu *gpu) {
    atomic_init(&gpu->shortcuts[QM_GPU_EARLY_LAUNCH],
                gpu->properties.has_early_launch ? UNTRIED : OFF);
    atomic_init(&gpu->shortcuts[QM_GPU_GRAPH], gpu->properties.has_graphs ? UNTRIED : OFF);
    const char *list = qm_variable_or("QMILL_GPU_OFF", "");
    for (list += strspn(list, ", "); *list != '\0'; list += strspn(list, ", ")) {
        const size_t length = strcspn(list, ", ");
        QM_TRY(switch_off(gpu, list, length));
        list += length;
    }
    return QM_OK;
}

typedef struct trial {
    qm_gpu *gpu;
    qm_case_instance instance; /* of a product: its weights, and its x as the first rows */
    qm_buffer weights;
    qm_buffer rows;
    qm_buffer *buffers[2];
    qm_region regions[2];
    qm_bindings bindings;
    qm_step steps[ADDITIONS];
    size_t count;
    float results[2][ROWS][WIDTH]; /* with the shortcut, and without */
} trial;

static qm_status make_operands(trial *t) {
    qm_case cases[QM_MOST_CASES];
    const qm_case_size size = {WIDTH, WIDTH, ROWS, .weight_type = QM_TYPE_Q8_0};
    qm_op_defs[QM_OP_MATMUL]->cases(size, cases);
    cases[0].op.kind = QM_OP_MATMUL;
    QM_TRY(qm_case_instantiate(&cases[0], 1, &t->instance));
    qm_buffer made = {.device = t->gpu->device};
    QM_TRY(qm_gpu_allocate(&made, sizeof t->results[0]));
    t->rows = made;
    QM_TRY(qm_gpu_load_weights(&made, &t->instance.desc.in[QM_MATMUL_WEIGHTS],
                               t->instance.op.in[QM_MATMUL_WEIGHTS], 0));
    t->weights = made;
    t->bindings = (qm_bindings){.buffers = t->buffers, .regions = t->regions};
    return QM_OK;
}

static qm_tensor row(trial *t, size_t index) {
    return qm_tensor_view(&t->rows, index * sizeof(float[WIDTH]), QM_TYPE_F32, WIDTH, 1, 1);
}

static qm_status add_step(trial *t, qm_op_kind kind, qm_tensor out, qm_tensor a, qm_tensor b) {
    qm_device *device = t->gpu->device;
    const qm_op op = {sizeof op, kind, &out, {&a, &b}};
    qm_step *step = &t->steps[t->count++];
    QM_TRY(qm_step_make(device, &device->limits, &op, &t->bindings, step));
    QM_TRY(qm_gpu_self_test(t->gpu, step));
    qm_plan_fusion(t->steps, t->count, &device->limits, t->regions);
    return QM_OK;
}

/* Each needs the one before it. */
static qm_status plan_additions(trial *t) {
    while (t->count < ADDITIONS) {
        const qm_tensor addend = row(t, NORMED + t->count % (ROWS - NORMED));
        QM_TRY(add_step(t, QM_OP_ADD, row(t, RESIDUAL), row(t, RESIDUAL), addend));
    }
    return QM_OK;
}

/* It has both epilogues, and a shared input, whose launches overlap. */
static qm_status plan_feed_forward(trial *t) {
    const qm_tensor weights = qm_tensor_view(&t->weights, 0, QM_TYPE_Q8_0, WIDTH, WIDTH, 1);
    QM_TRY(add_step(t, QM_OP_RMS_NORM, row(t, NORMED), row(t, RESIDUAL), row(t, NORM_WEIGHTS)));
    QM_TRY(add_step(t, QM_OP_MATMUL, row(t, GATE), weights, row(t, NORMED)));
    QM_TRY(add_step(t, QM_OP_MATMUL, row(t, UP), weights, row(t, NORMED)));
    QM_TRY(add_step(t, QM_OP_SWIGLU, row(t, GATED), row(t, GATE), row(t, UP)));
    QM_TRY(add_step(t, QM_OP_MATMUL, row(t, DOWN), weights, row(t, GATED)));
    return add_step(t, QM_OP_ADD, row(t, RESIDUAL), row(t, RESIDUAL), row(t, DOWN));
}

static qm_status launch_as_graph(qm_gpu_run *run) {
    qm_gpu *gpu = run->target.gpu;
    void *graph = NULL;
    QM_TRY(qm_gpu_record(run, &graph));
    const qm_status status = gpu->driver->graph_launch(gpu->context, run->target.queue, graph);
    gpu->driver->graph_destroy(gpu->context, graph);
    return status;
}

/* A plain run takes no shortcut. The other takes the one on trial, and early launches if those have
 * passed their own test. */
static qm_status run_steps(trial *t, qm_gpu_shortcut which, bool plainly) {
    qm_gpu *gpu = t->gpu;
    const bool early = which == QM_GPU_EARLY_LAUNCH || qm_gpu_is_on(gpu, QM_GPU_EARLY_LAUNCH);
    QM_TRY(qm_gpu_write(&t->rows, 0, t->instance.op.in[QM_MATMUL_X], sizeof t->results[0]));
    QM_TRY(qm_gpu_lock_side(gpu));
    qm_gpu_run run = {
        .target = {gpu, &gpu->side, gpu->side.queue, .starts_early = early && !plainly},
        .routine = {t->steps, t->count},
        .buffers = t->buffers,
        .is_trial = true,
        .fused = which == QM_GPU_FUSION && !plainly,
    };
    const qm_status status =
        which == QM_GPU_GRAPH && !plainly ? launch_as_graph(&run) : qm_gpu_launch_rest(&run, NULL);
    qm_gpu_unlock_side(gpu);
    const qm_status reading = qm_gpu_read(&t->rows, 0, t->results[plainly], sizeof t->results[0]);
    return status == QM_OK ? reading : status;
}

static qm_status compare_runs(trial *t, qm_gpu_shortcut which) {
    QM_TRY(make_operands(t));
    QM_TRY(which == QM_GPU_FUSION ? plan_feed_forward(t) : plan_additions(t));
    QM_TRY(run_steps(t, which, true));
    QM_TRY(run_steps(t, which, false));
    const uint8_t *bytes = (const uint8_t *)t->results;
    return memcmp(bytes, bytes + sizeof t->results[0], sizeof t->results[0]) == 0
               ? QM_OK
               : QM_FAIL(QM_ERR_DEVICE, "the results differ from those of a plain run");
}

static qm_status try_shortcut(qm_gpu *gpu, qm_gpu_shortcut which) {
    trial *t = calloc(1, sizeof *t);
    if (t == NULL) {
        return qm_out_of_memory();
    }
    t->gpu = gpu;
    const qm_status status = compare_runs(t, which);
    if (t->weights.device != NULL) {
        qm_gpu_release(&t->weights);
    }
    if (t->rows.device != NULL) {
        qm_gpu_release(&t->rows);
    }
    qm_case_instance_free(&t->instance);
    free(t);
    return status;
}

bool qm_gpu_is_on(const qm_gpu *gpu, qm_gpu_shortcut which) {
    return atomic_load(&gpu->shortcuts[which]) == ON;
}

void qm_gpu_give_up(qm_gpu *gpu, qm_gpu_shortcut which) {
    if (atomic_exchange(&gpu->shortcuts[which], OFF) != OFF) {
        qm_gpu_warn(gpu, "'%s' is disabled, as it fails on %s", names[which],
                    gpu->properties.description);
    }
}

bool qm_gpu_can_take(qm_gpu *gpu, qm_gpu_shortcut which) {
    int untried = UNTRIED;
    if (atomic_load(&gpu->shortcuts[which]) == UNTRIED) {
        if (try_shortcut(gpu, which) == QM_OK) {
            atomic_compare_exchange_strong(&gpu->shortcuts[which], &untried, ON);
        } else {
            qm_gpu_give_up(gpu, which);
        }
    }
    return qm_gpu_is_on(gpu, which);
}
